/** Whether an address lies under one of the prefixes in `data.urls` or `tes.paths`. It compares parsed addresses, part by part. */
import { isS3, parseS3Address, type S3Address } from '../../protocols/addresses.ts'
import { orElse } from '../base/errors.ts'

/** S3's own servers, with the bucket in the host's name or else first in the path. */
const AWS_S3 = /^(?:(?<bucket>.+)\.)?s3(?:\.[a-z]{2}(?:-[a-z]+)+-\d)?\.amazonaws\.com$/

/** What some servers read as a separator or a step up, though the URL standard does not. */
const AMBIGUOUS = /[/\\\0]|^\.\.|%(2e|2f|5c|25)/i

export function isAllowed(prefixes: string[], url: URL): boolean {
  const parts = partsOf(url)
  return prefixes.some((prefix) => {
    if (!isS3(prefix)) {
      const allowed = new URL(prefix)
      return allowed.origin === url.origin && (allowed.pathname === '/' || isBelow(parts, partsOf(allowed)))
    }
    const { bucket, key } = parseS3Address(prefix)
    const host = url.protocol === 'https:' ? AWS_S3.exec(url.host) : null
    const inHost = host?.groups?.bucket
    return host !== null && isBelow(parts && (inHost ? [inHost, ...parts] : parts), [bucket, ...key.split('/')])
  })
}

/** For an object that the node reaches itself, at whichever server its own settings name. */
export function isAllowedInS3(prefixes: string[], { bucket, key }: S3Address): boolean {
  return prefixes
    .filter(isS3)
    .map(parseS3Address)
    .some((prefix) => prefix.bucket === bucket && isBelow(key.split('/'), prefix.key.split('/')))
}

/** Undefined if a server might take the path for another. */
function partsOf({ pathname }: URL): string[] | undefined {
  const parts = orElse(undefined, () => pathname.split('/').slice(1).map(decodeURIComponent))
  return parts?.some((part) => AMBIGUOUS.test(part)) ? undefined : parts
}

function isBelow(parts: string[] | undefined, prefix: string[] | undefined): boolean {
  if (!parts || !prefix) return false
  return (prefix.at(-1) === '' ? prefix.slice(0, -1) : prefix).every((part, at) => part === parts[at])
}
