/** What the `peerbatch` executable runs. */
import { runProgram } from './exit.ts'
import { createProgram } from './program.ts'

export function main(): Promise<void> {
  return runProgram(createProgram(process.argv.slice(2)))
}
