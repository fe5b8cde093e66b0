/** The `peerbatch` executable. */
import { runProgram } from './exit.ts'
import { createProgram } from './program.ts'

await runProgram(createProgram(process.argv.slice(2)))
