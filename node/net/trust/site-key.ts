/** A site's Ed25519 key. Its peer id holds the public half, so an id is enough to check a signature. */
import { createPrivateKey, sign } from 'node:crypto'
import type { PrivateKey } from '@libp2p/interface'
import { SiteId } from '../../../protocols/ids.ts'
import {
  generateKeyPair,
  peerIdFromPrivateKey,
  privateKeyFromProtobuf,
  privateKeyToProtobuf,
} from '../../base/libp2p.ts'

export interface SiteKey {
  id: SiteId
  privateKey: PrivateKey
}

function withId(privateKey: PrivateKey): SiteKey {
  return { id: SiteId.parse(peerIdFromPrivateKey(privateKey).toString()), privateKey }
}

export async function generateSiteKey(): Promise<SiteKey> {
  return withId(await generateKeyPair('Ed25519'))
}

/** The signature, in base64url. Node makes it, as libp2p's own signing may be asynchronous. */
export function signText({ privateKey }: SiteKey, text: string): string {
  const d = Buffer.from(privateKey.raw.subarray(0, 32)).toString('base64url')
  const x = Buffer.from(privateKey.publicKey.raw).toString('base64url')
  const key = createPrivateKey({ format: 'jwk', key: { kty: 'OKP', crv: 'Ed25519', d, x } })
  return sign(null, Buffer.from(text), key).toString('base64url')
}

/** One line: libp2p's own key format, in base64. */
export function formatSiteKey(key: SiteKey): string {
  return `${Buffer.from(privateKeyToProtobuf(key.privateKey)).toString('base64')}\n`
}

export function parseSiteKey(text: string): SiteKey {
  return withId(privateKeyFromProtobuf(Buffer.from(text, 'base64')))
}
