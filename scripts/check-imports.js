// Fails on any import against the order of the folders. Biome finds the circles among the files of one folder.
import { readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { globSync } from 'glob'

/**
 * What each folder holds, lowest first. A part may import only those before it, and parts joined by | not each other.
 * `*` stands for the files that lie directly in the folder.
 */
const ORDER = {
  '.': 'protocols src node testnet',
  protocols: '* rpc rpc.ts',
  src: 'model policy context home|host fleet *',
  'src/model': 'collections jobs records *',
  'src/policy': 'licensed-modules.ts module-matching.ts matching.ts estimates casa|objectives|burst *',
  'src/home': 'state placement workflow|recovery *',
  'src/host': 'state attempts queue negotiation *',
  'src/fleet': 'state budget instances planning|pilots *',
  node: 'base documents|files remote-data|store|delivery net execution runners cloud site app',
  'node/documents': '* batch-scripts drafts forms',
  'node/files': '* packs',
  'node/net': 'trust relay overlay',
  'node/execution':
    'verdict.ts schedulers processes task-files checkpoints software isolation modules stand-ins * worker probe',
  'node/runners': '* local remote|batch kinds.ts',
  'node/runners/remote': '* agent',
  'node/cloud': '* instance ec2 open-provider.ts cloud-checks.ts',
  'node/cloud/ec2': '* image|network',
  'node/site': 'removal-queue.ts|software-cache.ts storage.ts grants *',
  'node/app': 'wording client|setup|service doctor|dashboard|monitoring|software rpc tes * cli',
  'node/app/service': '* queries|submission changes.ts|form.ts job-service.ts',
  'node/app/service/submission': 'reuse *',
  'node/app/dashboard': '* page',
  'node/app/dashboard/page': '* widgets views shell.tsx|sign-in.tsx main.tsx',
  'node/app/rpc': '* methods',
  'node/app/software': 'images *',
  'node/app/cli': '* software script-body results submission snakemake actions commands program.ts main.ts',
  testnet: 'interruption.ts|detached-process.ts|site-node.ts traces|batch-systems ec2|links * simulator bench',
  'testnet/simulator': '* trace compare|faults|scenario|workflow main.ts',
}

/** The higher, the more the part may import. */
function rankOf(folder, path) {
  const [name, ...below] = path
  const levels = ORDER[folder]?.split(' ').map((level) => level.split('|')) ?? []
  const part = below.length > 0 || levels.flat().includes(name) ? name : '*'
  return { part, rank: levels.findIndex((level) => level.includes(part)) }
}

function faultOf(file, imported) {
  const [from, to] = [file.split('/'), imported.split('/')]
  const depth = from.findIndex((name, at) => name !== to[at])
  if (from.length === depth + 1 && to.length === depth + 1 && !ORDER[dirname(file)]) return undefined
  const folder = from.slice(0, depth).join('/') || '.'
  const [a, b] = [from, to].map((path) => rankOf(folder, path.slice(depth)))
  if (a.rank < 0 || b.rank < 0) return `say in scripts/check-imports.js where it stands in ${folder}/`
  return a.part === b.part || a.rank > b.rank ? undefined : `the order in ${folder}/ is: ${ORDER[folder]}`
}

for (const file of globSync('{protocols,src,node,testnet}/**/*.{ts,tsx}').sort()) {
  for (const [, path] of readFileSync(file, 'utf8').matchAll(/(?:from |import |import\()'(\.[^']+\.tsx?)'/g)) {
    const imported = join(dirname(file), path)
    const fault = faultOf(file, imported)
    if (!fault) continue
    console.error(`${file} may not import ${imported}: ${fault}`)
    process.exitCode = 1
  }
}
