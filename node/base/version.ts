/** This release's version, as package.json gives it. */
import { readFileSync } from 'node:fs'
import { packagePath } from './package-path.ts'

export const VERSION: string = JSON.parse(readFileSync(packagePath('package.json'), 'utf8')).version
