// What the bundles for Node.js have in common.
import { readFileSync } from 'node:fs'

const IN_PACKAGE = /^(.*\/node_modules\/(?:@[^/]+\/)?[^/]+)(\/.*)$/

/** For each name and version, the folder whose copy is bundled. */
const chosenCopies = new Map()

/** npm installs some of libp2p's dependencies a dozen times, and every copy would be loaded and optimized by itself. */
const oneCopyEach = {
  name: 'one-copy-each',
  setup(build) {
    build.onResolve({ filter: /^[@\w]/ }, async ({ path, kind, resolveDir, pluginData: isOwnCall }) => {
      if (isOwnCall) return undefined
      const found = await build.resolve(path, { kind, resolveDir, pluginData: true })
      const [, folder, file] = IN_PACKAGE.exec(found.path) ?? []
      if (!folder) return undefined
      const { name, version } = JSON.parse(readFileSync(`${folder}/package.json`, 'utf8'))
      const key = `${name}@${version}`
      if (!chosenCopies.has(key)) chosenCopies.set(key, folder)
      return { path: chosenCopies.get(key) + file, sideEffects: found.sideEffects }
    })
  },
}

export const FOR_NODE = {
  bundle: true,
  platform: 'node',
  format: 'esm',
  target: 'node20',
  plugins: [oneCopyEach],
  // Some dependencies are CommonJS, and require Node's own modules.
  banner: {
    js: "import { createRequire as requireAt } from 'node:module'; const require = requireAt(import.meta.url);",
  },
  logLevel: 'warning',
}
