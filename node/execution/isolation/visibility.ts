/** Keeps secrets out of a sandbox, though they lie in folders that it may read, and under whatever names. */
import { realpathSync, statSync } from 'node:fs'
import { join, relative } from 'node:path'
import { systemPaths } from './system-paths.ts'

export interface Cover {
  path: string
  isFolder: boolean
}

/** What a sandbox shows of `paths`, and what it must cover there and among the system's folders. */
export function sightOf(wished: string[], secrets: string[]): { paths: string[]; hidden: Cover[] } {
  const paths = withoutSecrets(wished, secrets)
  return { paths, hidden: coversFor(secrets, [...systemPaths(), ...paths]) }
}

export function isWithin(path: string, top: string): boolean {
  return path === top || path.startsWith(top.endsWith('/') ? top : `${top}/`)
}

/** Those of the paths that are not themselves in a secret. */
function withoutSecrets(paths: string[], secrets: string[]): string[] {
  const real = secrets.flatMap(resolved)
  return paths.filter((path) => resolved(path).some((found) => !real.some((secret) => isWithin(found, secret))))
}

/** Every place where a secret would show, if the `readable` folders were each mounted under their own name. */
function coversFor(secrets: string[], readable: string[]): Cover[] {
  const real = [...new Set(secrets.flatMap(resolved))]
  const folders = real.filter((secret) => statSync(secret, { throwIfNoEntry: false })?.isDirectory())
  const outermost = real.filter((secret) => !folders.some((other) => other !== secret && isWithin(secret, other)))
  return readable.flatMap((top) =>
    resolved(top).flatMap((realTop) =>
      outermost
        .filter((secret) => isWithin(secret, realTop))
        .map((secret) => ({ path: join(top, relative(realTop, secret)), isFolder: folders.includes(secret) })),
    ),
  )
}

/** Empty for what is missing, or out of this process's reach and so of its tasks'. */
function resolved(path: string): string[] {
  try {
    return [realpathSync.native(path)]
  } catch {
    return []
  }
}
