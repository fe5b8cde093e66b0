import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'

test('until a command runs, the command line has loaded no package but Commander', () => {
  const files = new Set([new URL('../../../../dist/node/app/cli/main.js', import.meta.url).href])
  const packages = new Set<string>()
  for (const file of files) {
    for (const [, path] of readFileSync(new URL(file), 'utf8').matchAll(/^(?:import|export) (?:.* from )?'(.+)';$/gm)) {
      if (path.startsWith('.')) files.add(new URL(path, file).href)
      else if (!path.startsWith('node:')) packages.add(path)
    }
  }
  expect([...packages]).toEqual(['commander'])
})
