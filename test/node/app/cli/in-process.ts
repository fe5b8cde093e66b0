/** Runs a command line inside the test's process, which is far quicker than starting one. */
import { vi } from 'vitest'
import { exitStatusOf } from '../../../../node/app/cli/exit.ts'
import { createProgram } from '../../../../node/app/cli/program.ts'

export async function peerbatch(cwd: string, ...args: string[]) {
  const before = process.cwd()
  const [out, err] = [process.stdout, process.stderr].map((stream) => vi.spyOn(stream, 'write').mockReturnValue(true))
  const program = createProgram(args)
  const family = (command) => [command, ...command.commands.flatMap(family)]
  for (const command of family(program)) command.exitOverride()
  process.chdir(cwd)
  try {
    await program.parseAsync(args, { from: 'user' }).catch((error) => {
      process.exitCode = exitStatusOf(error)
      if (process.exitCode === undefined) throw error
      process.stderr.write(error.message)
    })
    const [bytes, stderr] = [out, err].map((spy) => Buffer.concat(spy.mock.calls.map(([data]) => Buffer.from(data))))
    return { status: process.exitCode ?? 0, bytes, stdout: String(bytes), stderr: String(stderr) }
  } finally {
    process.exitCode = undefined
    process.chdir(before)
    out.mockRestore()
    err.mockRestore()
  }
}
