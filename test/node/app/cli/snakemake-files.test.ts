/** Which files go with a Snakemake job. test/real/in-place.test.ts runs such jobs. */
import { symlinkSync } from 'node:fs'
import { join, relative } from 'node:path'
import { expect, test } from 'vitest'
import { filesOf } from '../../../../node/app/cli/snakemake/job-files.ts'
import { scratch } from '../../documents/scratch.ts'

const FILES = {
  Snakefile: '',
  '.env': '',
  '.snakemake/log': '',
  'api.key': 'hunter2',
  'secrets/db': '',
  'scripts/fit.py': '',
  'scripts/token': '',
}

function filesFor({ command = '', read = [], inputs = [] }) {
  const cwd = scratch(FILES)
  symlinkSync('.env', join(cwd, 'settings'))
  const whole = (paths) => paths.map((path) => join(cwd, path))
  const job = { folder: cwd, inputs: whole(inputs), outputs: [], scripts: [], texts: [command] }
  const looks = { read: whole(read), listed: [], lookedAt: [], libraries: [] }
  const { sent, named } = filesOf({ cwd, arguments: ['--snakefile', 'Snakefile'], jobs: [job], ...looks }, [])
  const short = (paths) => paths.map((path) => relative(cwd, path))
  return { sent: short(sent), named: short(named) }
}

test.each(['.env', 'api.key', 'secrets/db', 'settings'])(
  'a job that uses %s travels only with it as an input',
  (file) => {
    for (const use of [{ command: `cat ${file}` }, { read: [file] }]) {
      expect(() => filesFor(use)).toThrow(`${file} may hold a secret`)
      expect(filesFor({ ...use, inputs: [file] }).sent).toContain(file)
    }
  },
)

test("Snakemake's own state stays behind, and of a key among the scripts only the name goes", () => {
  expect(filesFor({ read: ['.snakemake/log'] })).toEqual({
    sent: ['Snakefile', 'scripts/fit.py'],
    named: ['scripts/token'],
  })
})
