/** Ends and deletes all that is held for a home that is out of the federation. */
import { drop, end } from './attempts.ts'
import { attemptsOf, type Guest, type Host } from './state.ts'

export function dropAllOf(host: Host, guest: Guest): void {
  for (const attempt of [...attemptsOf(guest)]) {
    end(host, attempt, { result: 'cancelled', reason: 'its home and this site no longer share a federation' })
    drop(host, attempt)
  }
  host.news.delete(guest)
}
