/** The ids of new jobs: random and easy to read out, or, for a batch script, a number. */
import { randomInt } from 'node:crypto'
import { JobId } from '../../../../protocols/ids.ts'

/** No vowels, so no words; and nothing that is mistaken for another character. */
const LETTERS = 'bcdfghjkmnpqrstvwxz'
const CHARACTERS = `${LETTERS}23456789`
const LENGTH = 12
/** Ids that start alike lie together in every table, so a commit of many new jobs writes a third of the pages. */
const ALIKE = { characters: 3, ids: 64 }

/** Each starts with a letter, so that none is a script's. */
export function* jobIds(): Generator<JobId, never> {
  for (;;) {
    const start = pick(LETTERS, 1) + pick(CHARACTERS, ALIKE.characters - 1)
    for (let made = 0; made < ALIKE.ids; made++) yield JobId.parse(start + pick(CHARACTERS, LENGTH - start.length))
  }
}

/** 2020 began then. Counted from there in seconds, a number has nine digits, and is a 32-bit integer, for decades. */
const NUMBERS_BEGAN_MS = Date.UTC(2020, 0)

/**
 * Scripts compute with their job's id, and name files by it. So it is a number, and one more is set aside for each
 * further task. Numbers keep up with the clock, so that a site which was made anew or restored does not start them again.
 */
export class ScriptJobIds {
  #last: number

  constructor(lastStored: number) {
    this.#last = lastStored
  }

  next(taskCount: number, nowMs: number): JobId {
    const first = Math.max(this.#last + 1, Math.floor((nowMs - NUMBERS_BEGAN_MS) / 1000))
    this.#last = first + taskCount - 1
    return JobId.parse(String(first))
  }
}

function pick(from: string, count: number): string {
  return Array.from({ length: count }, () => from.charAt(randomInt(from.length))).join('')
}
