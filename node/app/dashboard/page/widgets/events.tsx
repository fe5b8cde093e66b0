import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import type { Result } from '../../../../../protocols/rpc.ts'
import { many, shortTime } from '../format.ts'
import { Prose } from './panel.tsx'

const SHOWN_AT_FIRST = 12

export function Time({ at }: { at: string }): JSX.Element {
  return (
    <time dateTime={at} title={new Date(at).toString()}>
      {shortTime(at)}
    </time>
  )
}

/** What the scheduler recorded, the latest first. */
export function Events({ events }: Pick<Result<'job.explain'>, 'events'>): JSX.Element {
  const [isWhole, setWhole] = useState(false)
  const earlier = events.length - SHOWN_AT_FIRST
  return (
    <>
      <ol class="events">
        {(isWhole ? events : events.slice(-SHOWN_AT_FIRST)).toReversed().map(({ at, text }, position) => (
          <li key={position}>
            <Time at={at} />
            <span>
              <Prose text={text} />
            </span>
          </li>
        ))}
      </ol>
      {earlier > 0 && (
        <footer>
          <button type="button" class="plain" aria-expanded={isWhole} onClick={() => setWhole(!isWhole)}>
            {isWhole ? 'Hide' : 'Show'} {many(earlier, 'earlier event')}
          </button>
        </footer>
      )}
    </>
  )
}
