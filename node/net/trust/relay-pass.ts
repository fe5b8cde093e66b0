/** Passes are short, as one travels in every invite and token, and need no state at the site or at its relay. */
import { SiteId } from '../../../protocols/ids.ts'
import { Door, type Pass } from '../../../protocols/relay.ts'
import { peerIdFromString } from '../../base/libp2p.ts'
import { type SiteKey, signText } from './site-key.ts'

/** The same key signs much else. The prefix keeps those signatures and these apart. */
function signedText(claims: string): string {
  return `peerbatch pass:${claims}`
}

/** The same each time that it is asked for. */
export function issuePass(key: SiteKey, door: Door, expiresAtMs = 0): Pass {
  const claims = [key.id, door, Math.ceil(expiresAtMs / 1000)].join('.')
  return `${claims}.${signText(key, signedText(claims))}`
}

/** Where the pass leads, if that site signed it and it has not expired. */
export async function checkPass(pass: string, nowMs: number): Promise<{ site: SiteId; door: Door } | undefined> {
  const [site = '', door, expiry, signature = ''] = pass.split('.')
  if (expiry !== '0' && !(1000 * Number(expiry) > nowMs)) return undefined
  try {
    const signed = Buffer.from(signedText([site, door, expiry].join('.')))
    const isGenuine = await peerIdFromString(site).publicKey?.verify(signed, Buffer.from(signature, 'base64url'))
    return isGenuine ? { site: SiteId.parse(site), door: Door.parse(door) } : undefined
  } catch {
    return undefined
  }
}
