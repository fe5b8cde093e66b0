/** Passes are short, as one travels in every invite and token, and need no state at the site or at its relay. */
import { createPrivateKey, sign } from 'node:crypto'
import { SiteId } from '../../protocols/ids.ts'
import { Door, type Pass } from '../../protocols/relay.ts'
import { peerIdFromString } from '../overlay/libp2p.ts'
import type { SiteKey } from '../trust/site-key.ts'

/** The same key signs much else. The prefix keeps those signatures and these apart. */
function signedBytes(claims: string): Buffer {
  return Buffer.from(`peerbatch pass:${claims}`)
}

/** The same each time that it is asked for. */
export function issuePass({ id, privateKey }: SiteKey, door: Door, expiresAtMs = 0): Pass {
  const claims = [id, door, Math.ceil(expiresAtMs / 1000)].join('.')
  const d = Buffer.from(privateKey.raw.subarray(0, 32)).toString('base64url')
  const x = Buffer.from(privateKey.publicKey.raw).toString('base64url')
  const key = createPrivateKey({ format: 'jwk', key: { kty: 'OKP', crv: 'Ed25519', d, x } })
  return `${claims}.${sign(null, signedBytes(claims), key).toString('base64url')}`
}

/** Where the pass leads, if that site signed it and it has not expired. */
export async function checkPass(pass: string, nowMs: number): Promise<{ site: SiteId; door: Door } | undefined> {
  const [site = '', door, expiry, signature = ''] = pass.split('.')
  if (expiry !== '0' && !(1000 * Number(expiry) > nowMs)) return undefined
  try {
    const signed = signedBytes([site, door, expiry].join('.'))
    const isGenuine = await peerIdFromString(site).publicKey?.verify(signed, Buffer.from(signature, 'base64url'))
    return isGenuine ? { site: SiteId.parse(site), door: Door.parse(door) } : undefined
  } catch {
    return undefined
  }
}
