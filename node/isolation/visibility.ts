/** Keeps secrets out of a sandbox, though they lie in folders that it may read, and under whatever names. */
import { realpathSync, statSync } from 'node:fs'
import { join, relative } from 'node:path'

export function isWithin(path: string, top: string): boolean {
  return path === top || path.startsWith(top.endsWith('/') ? top : `${top}/`)
}

/** Those of the paths that are not themselves in a secret. */
export function withoutSecrets(paths: string[], secrets: string[]): string[] {
  const real = secrets.flatMap(resolved)
  return paths.filter((path) => resolved(path).some((found) => !real.some((secret) => isWithin(found, secret))))
}

/** Every place where a secret would show, if the `readable` folders were each mounted under their own name. */
export function coversFor(secrets: string[], readable: string[]): { path: string; isFolder: boolean }[] {
  const real = [...new Set(secrets.flatMap(resolved))]
  const outermost = real.filter((secret) => !real.some((other) => other !== secret && isWithin(secret, other)))
  return readable.flatMap((top) =>
    resolved(top).flatMap((realTop) =>
      outermost
        .filter((secret) => isWithin(secret, realTop))
        .map((secret) => ({ path: join(top, relative(realTop, secret)), isFolder: statSync(secret).isDirectory() })),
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
