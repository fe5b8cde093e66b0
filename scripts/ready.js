// Makes a checkout runnable: installs when the lockfile is newer than the installation, else builds.
import { spawnSync } from 'node:child_process'
import { statSync } from 'node:fs'

const modifiedMs = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0
const installed = modifiedMs('node_modules/.package-lock.json') >= modifiedMs('package-lock.json')

// `npm ci` builds too, through the `prepare` script.
const args = installed ? ['run', '--silent', 'build'] : ['ci', '--include=dev', '--no-audit', '--no-fund']
process.exit(spawnSync('npm', args, { stdio: ['ignore', 2, 2] }).status ?? 1)
