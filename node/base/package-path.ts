/** Finds the package's own files. The code runs from dist/, except under the tests, which run its source. */
import { fileURLToPath } from 'node:url'

const ROOT = new URL(import.meta.url.endsWith('.ts') ? '../../' : '../../../', import.meta.url)

/** `path` starts from the folder of package.json. */
export function packagePath(path: string): string {
  return fileURLToPath(new URL(path, ROOT))
}
