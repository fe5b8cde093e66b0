// Builds the package. For `npm install -g` of a git URL, npm may run this in a clone that has no dependencies.
import { spawnSync } from 'node:child_process'
import { existsSync } from 'node:fs'

function npm(...args) {
  const { status } = spawnSync('npm', args, { stdio: ['ignore', 2, 2] })
  if (status !== 0) process.exit(status ?? 1)
}

if (!existsSync('node_modules/typescript')) {
  npm('ci', '--global=false', '--prefix=.', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund')
}
npm('run', '--silent', 'build')
