/**
 * Loads the command's bundle with the byte code that the build saved, which spares a node or a submit a third of its
 * start. Node 20 has no compile cache, and takes byte code only for a script: hence CommonJS, and this loader.
 */
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { pathToFileURL } from 'node:url'
import { Script } from 'node:vm'
import { packagePath } from './package-path.ts'

/** As deep as node/base/, since package-path.ts finds the package's root from there. */
export const BUNDLE_FOLDER = packagePath('dist/bundles/command/')

const requirePackage = createRequire(BUNDLE_FOLDER)
const loaded = new Map<string, { script: Script; exports: unknown }>()

/** Byte code suits only the Node.js that made it. Any other compiles the source. */
function byteCodePath(file: string): string {
  return `${BUNDLE_FOLDER}${file}.${process.version}-${process.platform}-${process.arch}`
}

function load(name: string): unknown {
  if (!name.startsWith('./')) return requirePackage(name)
  return (loaded.get(name) ?? evaluate(name)).exports
}

function evaluate(file: string): { exports: unknown } {
  const filename = BUNDLE_FOLDER + file.slice('./'.length)
  const source = `(function (module, require, importMetaUrl) {'use strict';${readFileSync(filename, 'utf8')}\n})`
  const cachedData = existsSync(byteCodePath(file)) ? readFileSync(byteCodePath(file)) : undefined
  const module = { script: new Script(source, { filename, cachedData }), exports: {} }
  module.script.runInThisContext()(module, load, pathToFileURL(filename).href)
  loaded.set(file, module)
  return module
}

export async function runBundled(program: 'peerbatch' | 'testnet'): Promise<void> {
  await (load(`./${program}.cjs`) as { main(): Promise<void> }).main()
}

/** V8 compiles a function when it is first called. So the files are loaded first, and what that calls is saved too. */
export function saveByteCode(files: string[]): void {
  for (const file of files) load(`./${file}`)
  for (const [file, { script }] of loaded) writeFileSync(byteCodePath(file), script.createCachedData())
}
