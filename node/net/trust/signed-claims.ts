/** Signs claims and checks them. The signature covers the text as sent, so no canonical form is needed. */
import type { z } from 'zod'
import type { Claims, Signed } from '../../../protocols/membership.ts'
import { peerIdFromString } from '../../base/libp2p.ts'
import type { SiteKey } from './site-key.ts'

/** The same key signs for Noise and identify. The prefix keeps those signatures and these apart. */
function signedBytes(encodedClaims: string): Uint8Array {
  return Buffer.from(`peerbatch claims:${encodedClaims}`)
}

export async function sign<T extends Claims>(claims: T, key: SiteKey): Promise<Signed> {
  const encoded = Buffer.from(JSON.stringify(claims)).toString('base64url')
  const signature = await key.privateKey.sign(signedBytes(encoded))
  return `${encoded}.${Buffer.from(signature).toString('base64url')}`
}

/** The claims, if they fit the schema and their issuer signed them. Whether to trust that issuer is the caller's call. */
export async function verify<T extends Claims>(signed: Signed, schema: z.ZodType<T>): Promise<T | undefined> {
  const [encoded = '', signature = ''] = signed.split('.')
  try {
    const claims = schema.parse(JSON.parse(Buffer.from(encoded, 'base64url').toString()))
    const { publicKey } = peerIdFromString(claims.issuer)
    return (await publicKey?.verify(signedBytes(encoded), Buffer.from(signature, 'base64url'))) ? claims : undefined
  } catch {
    return undefined
  }
}
