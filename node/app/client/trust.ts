/** Which certificates a client accepts from its node, when it was given one to trust. */
import { X509Certificate } from 'node:crypto'
import { type ConnectionOptions, checkServerIdentity } from 'node:tls'
import { InputError, orElse } from '../../base/errors.ts'

/** `ca` is an authority's certificate or the node's own. The node's own is good under any name, as through a tunnel. */
export function trusting(ca: string): ConnectionOptions & { allowPartialTrustChain: boolean } {
  const raw = orElse(undefined, () => new X509Certificate(ca).raw)
  if (!raw)
    throw new InputError(`the certificate to trust is not one in PEM: give a copy of rpc.crt from the site's folder`)
  return {
    ca,
    allowPartialTrustChain: true,
    checkServerIdentity: (name, shown) => (shown.raw.equals(raw) ? undefined : checkServerIdentity(name, shown)),
  }
}
