/** The job files and settings that the manual shows pass the real readers. */
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, expect, test } from 'vitest'
import { parse } from 'yaml'
import { siteFolder } from '../../node/base/site-folder.ts'
import { readSiteConfig } from '../../node/documents/site-file.ts'
import { readSweepFile } from '../../node/documents/sweep-file.ts'
import { readDocument } from '../../node/documents/yaml-document.ts'
import { SiteConfig } from '../../protocols/site-config.ts'
import { Scenario } from '../../testnet/simulator/scenario/schema.ts'
import { peerbatch } from '../node/app/cli/in-process.ts'
import { blocksIn, ROOT } from './manual.ts'

const dir = mkdtempSync(join(tmpdir(), 'peerbatch-'))
afterAll(() => rmSync(dir, { recursive: true }))

function saved(name: string, text: string) {
  writeFileSync(join(dir, name), text)
  return join(dir, name)
}

/** A fragment, with those of the required keys that it lacks. */
function completed(code: string, required: Record<string, string>) {
  const lacking = Object.entries(required).filter(([key]) => !(key in parse(code)))
  return code + lacking.map(([key, value]) => `${key}: ${value}\n`).join('')
}

function kindOf(code: string) {
  const keys = Object.keys(parse(code))
  if (keys.includes('scrape_configs') || keys.includes('groups')) return 'Prometheus'
  if (keys.includes('jobs')) return 'scenario'
  return keys.every((key) => key in SiteConfig.shape) ? 'site' : 'job'
}

const yamlOf = (kind: string) => blocksIn('yaml').filter(({ code }) => kindOf(code) === kind)

async function expectSubmittable(file: string) {
  const { status, stderr } = await peerbatch(dir, 'submit', '--dry-run', file)
  expect(status, stderr).toBe(0)
}

test.each(yamlOf('site'))('the site.yaml at $place is read', ({ code }) => {
  const required = { name: 'lab', listen: '0.0.0.0:4710', rpc: '{ listen: 127.0.0.1:4711 }' }
  saved('site.yaml', completed(code, { ...required, workers: '{ listen: 0.0.0.0:4712 }' }))
  expect(readSiteConfig(siteFolder(dir))).toMatchObject({ version: 1 })
})

test.each(yamlOf('job'))('the job file at $place is accepted', async ({ code }) => {
  const { repeat, steps, script } = parse(code)
  const stepsOfRepeat = () => `{ ${repeat.steps.map((name) => `${name}: { command: [date] }`).join(', ')} }`
  const program = steps || script ? {} : repeat ? { steps: stepsOfRepeat() } : { command: '[date]' }
  // The reader's own files are not here, so each list of them names the job file instead.
  const text = completed(code, program).replace(/inputs: \[.*\]/g, 'inputs: [job.yaml]')
  await expectSubmittable(saved('job.yaml', text))
})

test.each(yamlOf('scenario'))('the scenario at $place is read', ({ code }) => {
  expect(readDocument(saved('scenario.yaml', code), Scenario).jobs).not.toEqual([])
})

test.each(blocksIn('csv'))('the sweep file at $place is read', ({ code }) => {
  expect(readSweepFile(saved('rows.csv', code), expect.unreachable)).toHaveLength(code.split('\n').length - 2)
})

const EXAMPLES = readdirSync(join(ROOT, 'examples'), { recursive: true, encoding: 'utf8' })
test.each(EXAMPLES.filter((path) => path.endsWith('/job.yaml')))('examples/%s is accepted', (path) =>
  expectSubmittable(join(ROOT, 'examples', path)),
)
