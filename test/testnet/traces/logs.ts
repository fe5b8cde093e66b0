/** Small SWF logs, written for one test. */
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'

export function row({ id = 1, submit = 0, run = 100, used = 1, cpus = -1, limit = -1, home = -1 } = {}) {
  return `${id} ${submit} -1 ${run} ${used} -1 -1 ${cpus} ${limit} -1 1 7 1 9 -1 ${home} -1 -1`
}

export function saveLog(content: string | Buffer | string[], name = 'log.swf') {
  const dir = mkdtempSync(join(tmpdir(), 'peerbatch-log-'))
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }))
  const path = join(dir, name)
  writeFileSync(path, Array.isArray(content) ? `${content.join('\n')}\n` : content)
  return path
}

/** For `--sites 3x4`: the first site gets far more than it can run, the second a little, and the third nothing. */
export function lopsidedLog(firstSubmit = 0) {
  return Array.from({ length: 60 }, (_, at) =>
    row({
      id: at + 1,
      submit: firstSubmit + at * 40.25,
      run: 60 + ((at * 37) % 200),
      cpus: 1 + (at % 4),
      limit: 300,
      home: at % 10 === 0 ? 2 : 1,
    }),
  )
}
