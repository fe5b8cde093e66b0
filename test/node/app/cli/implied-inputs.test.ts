import { symlinkSync } from 'node:fs'
import { expect, test } from 'vitest'
import { scratch } from '../../documents/scratch.ts'
import { peerbatch } from './in-process.ts'

const FILES = {
  'a.py': '',
  'in.csv': '',
  'out.csv': '',
  sort: '',
  '.env': '',
  'secrets.yaml': '',
  'data/1.txt': '',
  'data/3.txt': '',
  'lab/site.key': '',
  'lab/site.yaml': '',
  'lab/token': '',
  'venv/pyvenv.cfg': '',
  'venv/bin/python': '',
  'train.py': `"""import unused"""\nimport os, model as m  # import unused\nfrom pkg import (\n  one,\n  CONSTANT)\n`,
  'model.py': 'def f():\n    import loose.part\n',
  'unused.py': '',
  'loose/part.py': 'import model',
  'pkg/__init__.py': '',
  'pkg/__main__.py': 'from .two import x',
  'pkg/one.py': 'from . import two',
  'pkg/two.py': '',
  'pkg/three.py': '',
  'tools/run.py': 'import near',
  'tools/near.py': '',
}

async function submitted(cwd, ...args) {
  const { stdout, stderr, status } = await peerbatch(cwd, 'submit', '--dry-run', '--json', ...args)
  expect(status, stderr).toBe(0)
  return { spec: JSON.parse(stdout).spec, stderr }
}

const pathsOf = ({ inputs }) => inputs.map(({ path }) => path).sort()

test.each([
  ['-- python3 a.py in.csv missing.csv', 'a.py in.csv'],
  ['-- ./a.py --data=in.csv --output out.csv', 'a.py in.csv'],
  ['-- sort -o out.csv in.csv', 'in.csv'],
  ['-- cp in.csv out.csv', 'in.csv'],
  ['--outputs out.* -- python3 a.py out.csv', 'a.py'],
  ['--inputs in.csv -- python3 a.py', 'in.csv'],
  ['--chdir . -- python3 a.py', ''],
  ['-- cat .env secrets.yaml lab/token venv/bin/python data ../a.py /etc/passwd', ''],
  ['--array 1-3 -- cat data/{index}.txt', 'data/1.txt data/3.txt'],
  ['--sweep f=in.csv,/etc/passwd,.env -- cat {f}', 'in.csv'],
  ['-- python train.py', 'loose/part.py model.py pkg/__init__.py pkg/one.py pkg/two.py train.py'],
  ['-- python -u -m pkg', 'pkg/__init__.py pkg/__main__.py pkg/two.py'],
  ['-- python tools/run.py', 'tools/near.py tools/run.py'],
  ['-- sh -c|sort <"in.csv" >>out.csv; wc out.csv data/*.txt && echo a.py # train.py', 'data/1.txt data/3.txt in.csv'],
])('a job that names no inputs gets the files that its command reads: %s', async (line, expected) => {
  const [words, ...text] = line.split('|')
  const { spec, stderr } = await submitted(scratch(FILES), ...words.split(' '), ...text)
  expect(pathsOf(spec).join(' ')).toBe(expected)
  expect(stderr.includes('inputs taken from the command')).toBe(expected !== '' && !line.includes('--inputs'))
})

test('a private file that the command names stays behind, also through a link, and the user is told', async () => {
  const cwd = scratch({ ...FILES, 'api.key': 'hunter2', 'secrets/db': '' })
  symlinkSync('.env', `${cwd}/settings`)
  const { spec, stderr } = await submitted(cwd, '--', 'cat', 'in.csv', 'api.key', 'secrets/db', 'settings')
  expect(pathsOf(spec)).toEqual(['in.csv'])
  expect(stderr).toContain('may be private, and stay behind: api.key, secrets/db, settings')
})

test.each([
  ['-- ls data/ venv lab .', 'data/'],
  ['--sweep d=data,tools -- ls {d}', '{d}'],
  ['--shared data -- ls data', undefined],
  ['--outputs data -- python3 a.py data/', undefined],
  ['-- python3 a.py --output-dir data', undefined],
])('the user is told of a folder that the command names, and that stays behind: %s', async (line, named) => {
  const { stderr } = await submitted(scratch(FILES), ...line.split(' '))
  expect(/these folders stay behind: (.*) \(/.exec(stderr)?.[1]).toBe(named)
})

test("a step gets them from beside its file, but not in place of an earlier step's outputs", async () => {
  const steps =
    'steps:\n  data: { command: [python, a.py] }\n  sum: { needs: [data], command: [cat, data/1.txt, in.csv] }'
  const { spec } = await submitted('/', `${scratch({ ...FILES, 'job.yaml': steps })}/job.yaml`)
  expect(Object.values(spec.steps).map(pathsOf)).toEqual([['a.py'], ['in.csv']])
})
