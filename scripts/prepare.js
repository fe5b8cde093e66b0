// Builds the package, and copes with `npm install -g` of a git URL (https://github.com/npm/cli/issues/8440).
//
// To prepare a clone, npm runs `npm install` in it, and lets that inherit the -g. So the clone gets no dependencies,
// and is linked into the very place where the package is about to be unpacked. Whatever npm was unpacking there
// meanwhile would be lost. That is why package.json bundles one dependency: npm unpacks such a package before all else.
import { spawnSync } from 'node:child_process'
import { existsSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs'
import { basename, join } from 'node:path'

function npm(...args) {
  const { status } = spawnSync('npm', args, { stdio: ['ignore', 2, 2] })
  if (status !== 0) process.exit(status ?? 1)
}

const here = realpathSync('.')
const place = join(process.env.npm_config_global_prefix ?? '', 'lib/node_modules/peerbatch')
if (basename(here).startsWith('git-clone') && existsSync(place) && realpathSync(place) === here) {
  unlinkSync(place)
  mkdirSync(place)
}

if (!existsSync('node_modules/typescript')) {
  npm('ci', '--global=false', '--prefix=.', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund')
}
npm('run', '--silent', 'build')
