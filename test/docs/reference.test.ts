/** The reference is generated from the commands and the schemas. `npm run docs` runs this file, and updates the pages. */
import { join } from 'node:path'
import { expect, test, vi } from 'vitest'
import { z } from 'zod'
import { loadCommands } from './all-commands.ts'
import { ROOT, readPage } from './manual.ts'
import { commands } from './reference/commands.ts'
import { asWritten, fieldList, fieldsOf } from './reference/fields.ts'
import { withGenerated } from './reference/markdown.ts'
import { jobFields, methods, siteKeys } from './reference/schemas.ts'

vi.mock('../../node/app/cli/exit.ts', { spy: true })
const { PROGRAM, COMMANDS } = await loadCommands()

test.each([
  ['cli', () => commands(PROGRAM, COMMANDS)],
  ['job-spec', jobFields],
  ['config', siteKeys],
  ['json-rpc', methods],
])('docs/reference/%s.md is as `npm run docs` would write it', async (name, generate) => {
  const { path, text } = readPage(`docs/reference/${name}.md`)
  await expect(withGenerated(text, generate())).toMatchFileSnapshot(join(ROOT, path))
})

test('a field without a description is refused, however deep it lies', () => {
  const schema = z.object({ pools: z.array(z.object({ size: z.int() })).describe('The pools') })
  expect(() => fieldList(fieldsOf(asWritten(schema)))).toThrow('size has no description')
})
