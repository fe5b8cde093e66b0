/** The addresses of remote data: which are valid, and how they are shown. Free of zod, so that any command may load it. */
import { LIMITS } from './limits.ts'
import { isLoopback } from './loopback.ts'
import { NotationError } from './units.ts'

/** Stands for a query, which may be a signature and so is never shown. */
const HIDDEN_QUERY = '?…'

export const NEEDS_KEYS = 'needs your AWS keys, which no node gets: presign it, or use `peerbatch submit`'

export interface S3Address {
  bucket: string
  /** As typed: nothing in it is encoded. */
  key: string
}

/** Whether this is meant as an address, and not as a path. */
export const isAddress = (text: string): boolean => /^[a-z][a-z0-9+]*:\/\//i.test(text)
export const isS3 = (text: string): boolean => /^s3:\/\//i.test(text)

/** The address without what may be secret: its login and its query. */
export function shown(address: string | URL): string {
  const text = String(address)
  const bare = isS3(text) ? text : text.replace(/\?.*/s, HIDDEN_QUERY)
  return bare.replace(/(?<=^[^/]*\/\/)[^/]*@/, '').slice(0, LIMITS.pathLength)
}

export function parseWebAddress(text: string): URL {
  const refuse = (why: string): never => {
    throw new NotationError(`${shown(text)} ${why}`)
  }
  if (text.length > LIMITS.addressLength) refuse(`is too long: the limit is ${LIMITS.addressLength} characters`)
  if (isS3(text)) refuse(NEEDS_KEYS)
  if (!/^https?:\/\//i.test(text)) refuse('is no kind of address that can be read: use https:// or s3://')
  if (!URL.canParse(text)) refuse('is not a valid address: write it as in https://example.org/data.csv')
  if (text.endsWith(HIDDEN_QUERY)) refuse('was copied without its query: give the whole address')
  const url = new URL(text)
  if (url.username || url.password) refuse('comes with a login, which is not sent: use a presigned address')
  if (!isEncryptedOrLocal(url))
    refuse('could be read and changed on its way: plain HTTP is for loopback, so use https://')
  url.hash = ''
  return url
}

export function isEncryptedOrLocal({ protocol, hostname }: Pick<URL, 'protocol' | 'hostname'>): boolean {
  return protocol === 'https:' || (protocol === 'http:' && isLoopback(hostname))
}

export function parseS3Address(text: string): S3Address {
  const [, bucket, key = ''] = /^s3:\/\/(\w[\w.-]{0,254})(?:\/(.*))?$/is.exec(text) ?? []
  if (!bucket) throw new NotationError(`${shown(text)} names no bucket: write s3://BUCKET/KEY`)
  if (key.split('/').some((part) => part === '.' || part === '..')) {
    throw new NotationError(`${shown(text)} has a part "." or "..", which S3 does not resolve: leave it out`)
  }
  return { bucket, key }
}

export const formatS3Address = ({ bucket, key }: S3Address): string => `s3://${bucket}/${key}`

/** An entry of `data.urls`, in the spelling by which it is compared. */
export function parseUrlPrefix(text: string): string {
  if (/[?#*]/.test(text)) {
    throw new NotationError(`${shown(text)} is no prefix: leave out any ?, # or *, as in https://example.org/data/`)
  }
  return isS3(text) ? formatS3Address(parseS3Address(text)) : parseWebAddress(text).href
}
