/** This release's version, as package.json gives it. */
import { existsSync, readFileSync } from 'node:fs'

// Compiled into dist/, this file lies one folder deeper than its source.
const aboveSource = new URL('../package.json', import.meta.url)
const manifest = existsSync(aboveSource) ? aboveSource : new URL('../../package.json', import.meta.url)

export const VERSION: string = JSON.parse(readFileSync(manifest, 'utf8')).version
