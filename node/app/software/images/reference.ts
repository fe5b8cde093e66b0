/** What the text after `--image` names: a file or folder here, or an image in a registry. */
import { existsSync, statSync } from 'node:fs'
import { homedir } from 'node:os'
import { join, resolve } from 'node:path'
import { DIGEST } from './digest.ts'
import { ImageError } from './image-error.ts'

export const DOCKER_HUB = 'docker.io'

export interface RegistryReference {
  kind: 'registry'
  /** A host, with its port if one was given. */
  registry: string
  repository: string
  /** A digest or a tag. */
  version: string
}

export interface FileReference {
  kind: 'file'
  path: string
  /** Of one image among several in an archive. */
  name: string | undefined
}

const TRANSPORT = /^(docker-archive|oci-archive|oci|sif):(\/\/)?(?!\d+\/)/
const LOOKS_LIKE_PATH = /^[./~]|^[^:]*\.(sif|simg|tar|tgz|tar\.(gz|zst|xz|bz2))(:|$)/i
const HOST = /^([a-z0-9]([a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:]+\])(:\d{1,5})?$/i
const REPOSITORY = /^[a-z0-9]+(([./]|__?|-+)[a-z0-9]+)*$/
const TAG = /^\w[\w.-]{0,127}$/

export function parseReference(text: string, folder: string): RegistryReference | FileReference {
  const local = text.replace(TRANSPORT, '')
  const scheme = /^([a-z-]+):\/\/|^(docker-daemon|containers-storage):/.exec(local)
  if (scheme && scheme[1] !== 'docker') {
    throw new ImageError(
      `${scheme[0]} is not supported. Name it as REGISTRY/NAME:TAG, or make a file of it with \`apptainer pull\` or \`docker save\``,
    )
  }
  if (!scheme && text !== '') {
    const mustBeFile = local !== text || LOOKS_LIKE_PATH.test(local)
    const file = findFile(local, folder, mustBeFile)
    if (file) return file
    if (mustBeFile) throw new ImageError(`${absolute(local, folder)} does not exist. Check the path`)
  }
  const reference = parseRegistryReference(text.replace(/^docker:\/\//, ''))
  if (reference) return reference
  throw new ImageError(
    'it is neither a file nor a registry reference, such as python:3.12 or REGISTRY/NAME@sha256:DIGEST. Names are in lower case, and a digest has 64 digits',
  )
}

/** A folder of sources that happens to be called `python` does not hide the image of that name. */
function findFile(text: string, folder: string, mustBeFile: boolean): FileReference | undefined {
  for (const end of [text.length, ...[...text.matchAll(/:/g)].map(({ index }) => index)]) {
    const path = absolute(text.slice(0, end), folder)
    if (!existsSync(path)) continue
    const name = text.slice(end + 1) || undefined
    const isImage = statSync(path).isDirectory() ? existsSync(join(path, 'oci-layout')) : name === undefined
    if (mustBeFile || isImage) return { kind: 'file', path, name }
  }
  return undefined
}

/** No shell has expanded the ~ in a job file. */
function absolute(path: string, folder: string): string {
  return path.startsWith('~/') ? join(homedir(), path.slice(2)) : resolve(folder, path)
}

/** By Docker's rules: the first name is a registry if it has a dot or a port, or is localhost. */
export function parseRegistryReference(text: string): RegistryReference | undefined {
  const [, name = '', tag = 'latest', digest] = /^([^@]+?)(?::([^:/@]+))?(?:@(.+))?$/.exec(text) ?? []
  const [first = '', ...rest] = name.split('/')
  const hasHost = rest.length > 0 && (/[.:]/.test(first) || first === 'localhost')
  const registry = hasHost ? canonicalRegistry(first) : DOCKER_HUB
  const path = hasHost ? rest.join('/') : name
  const isValid = HOST.test(registry) && URL.canParse(`https://${registry}`) && REPOSITORY.test(path) && TAG.test(tag)
  if (!isValid || (digest !== undefined && !DIGEST.test(digest))) return undefined
  const repository = registry === DOCKER_HUB && !path.includes('/') ? `library/${path}` : path
  return { kind: 'registry', registry, repository, version: digest ?? tag }
}

export function canonicalRegistry(host: string): string {
  return host.toLowerCase().replace(/^(index|registry-1)\.docker\.io$/, DOCKER_HUB)
}
