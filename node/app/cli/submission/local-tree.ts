/**
 * Makes a tree from one of the user's files or folders. A link that stays inside the folder travels as a link. Any
 * other would lead nowhere at another site, so what it points to travels in its place.
 */
import {
  accessSync,
  constants,
  existsSync,
  lstatSync,
  readdirSync,
  readlinkSync,
  realpathSync,
  type Stats,
  statSync,
} from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { targetOf } from '../../../../protocols/tree.ts'
import { orElse } from '../../../base/errors.ts'
import { SITE_KEY } from '../../../base/optional-files.ts'
import { siteFolder } from '../../../base/site-folder.ts'
import { whyUnreadable } from '../../../documents/text-file.ts'
import { type Description, describeEntry } from '../../../files/tree-entry.ts'

export interface LocalEntry extends Description {
  /** Where a file's content lies. */
  source?: string
}

type Refuse = (message: string) => Error
/** Whether something in the folder goes along. */
type Takes = (source: string) => boolean

interface Place {
  source: string
  /** In the task's folder. */
  path: string
  /** From the folder that was named, or that a link was followed to. */
  inner: string
  /** The real paths of the folders that it lies in. */
  above: string[]
}

/** `path` is where `source` goes in the task's folder, which is itself ''. */
export function localTree(
  source: string,
  path: string,
  refuse: Refuse,
  takes: Takes = () => true,
): Generator<LocalEntry> {
  return walk({ source, path, inner: '', above: [] }, refuse, takes)
}

function* walk({ source, path, inner, above }: Place, refuse: Refuse, takes: Takes): Generator<LocalEntry> {
  const link = linkAt(source)
  if (link !== undefined && inner !== '' && staysInside(source, inner, link)) {
    return yield describeEntry(path, lstatSync(source), link)
  }
  const stats = readableStats(source, refuse)
  if (isSiteKey(source)) {
    throw refuse(`${dirname(source)} is a site's folder, whose keys must not travel: name the inputs without it`)
  }
  if (stats.isFile()) return yield { ...describeEntry(path, stats), source }
  if (!stats.isDirectory())
    throw refuse(`input ${source} is a pipe, socket or device: only files and folders can travel`)
  const real = realpathSync.native(source)
  if (above.includes(real)) {
    throw refuse(`input ${source} links back to ${real}, which holds it: remove the link, or list the files`)
  }
  if (path !== '') yield describeEntry(path, stats)
  for (const name of readdirSync(source).sort()) {
    if (!takes(join(source, name))) continue
    const within = link === undefined ? join(inner, name) : name
    yield* walk(
      { source: join(source, name), path: join(path, name), inner: within, above: [...above, real] },
      refuse,
      takes,
    )
  }
}

/** After another link, `..` leads elsewhere than it reads. */
function staysInside(source: string, inner: string, link: string): boolean {
  const parts = link.split('/')
  const passed = parts.slice(0, Math.max(0, parts.lastIndexOf('..')))
  const isLinkUpTo = (at: number): boolean => linkAt(join(dirname(source), ...passed.slice(0, at + 1))) !== undefined
  return targetOf({ path: inner, link }) !== undefined && !passed.some((part, at) => part !== '..' && isLinkUpTo(at))
}

/** A site's folder often lies in the working folder, so that `--inputs .` would take it along. */
function isSiteKey(path: string): boolean {
  return basename(path) === SITE_KEY && existsSync(siteFolder(dirname(path)).config)
}

function readableStats(source: string, refuse: Refuse): Stats {
  try {
    accessSync(source, constants.R_OK)
    return statSync(source)
  } catch (error) {
    const why = linkAt(source) ? 'it is a link that leads nowhere readable: mend or remove it' : whyUnreadable(error)
    throw refuse(`input ${source}: ${why}`)
  }
}

function linkAt(path: string): string | undefined {
  return orElse(undefined, () => (lstatSync(path).isSymbolicLink() ? readlinkSync(path) : undefined))
}
