/** Which certificates a client accepts from its node, when it was given one to trust. */
import { X509Certificate } from 'node:crypto'
import { type ConnectionOptions, checkServerIdentity } from 'node:tls'
import { InputError } from '../../base/errors.ts'

/** `ca` is an authority's certificate or the node's own. The node's own is good under any name, as through a tunnel. */
export function trusting(ca: string): ConnectionOptions & { allowPartialTrustChain: boolean } {
  const { raw } = parse(ca)
  return {
    ca,
    allowPartialTrustChain: true,
    checkServerIdentity: (name, shown) => (shown.raw.equals(raw) ? undefined : checkServerIdentity(name, shown)),
  }
}

function parse(ca: string): X509Certificate {
  try {
    return new X509Certificate(ca)
  } catch {
    throw new InputError(`the certificate to trust is not one in PEM: give a copy of rpc.crt from the site's folder`)
  }
}
