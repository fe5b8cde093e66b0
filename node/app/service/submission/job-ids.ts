/** The ids of new jobs: random, and easy to read out. */
import { randomInt } from 'node:crypto'
import { JobId } from '../../../../protocols/ids.ts'

/** No vowels, so no words; and nothing that is mistaken for another character. */
const LETTERS = 'bcdfghjkmnpqrstvwxz'
const CHARACTERS = `${LETTERS}23456789`
const LENGTH = 12
/** Ids that start alike lie together in every table, so a commit of many new jobs writes a third of the pages. */
const ALIKE = { characters: 3, ids: 64 }

/** Each starts with a letter, so that nothing takes it for a number. */
export function* jobIds(): Generator<JobId, never> {
  for (;;) {
    const start = pick(LETTERS, 1) + pick(CHARACTERS, ALIKE.characters - 1)
    for (let made = 0; made < ALIKE.ids; made++) yield JobId.parse(start + pick(CHARACTERS, LENGTH - start.length))
  }
}

function pick(from: string, count: number): string {
  return Array.from({ length: count }, () => from.charAt(randomInt(from.length))).join('')
}
