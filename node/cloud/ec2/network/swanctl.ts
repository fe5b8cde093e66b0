/**
 * The site's end of the VPN, as strongSwan's swanctl.conf. Both tunnels carry the same two ranges, and Linux accepts
 * those from one tunnel at a time, so the second is a standby: were both up, AWS might answer through the wrong one.
 */
import { join } from 'node:path'
import { XMLParser } from 'fast-xml-parser'
import { z } from 'zod'
import { ActionError } from '../../../base/errors.ts'
import type { SiteFolder } from '../../../base/site-folder.ts'
import type { Addresses } from './addresses.ts'

/** AWS's document names the weakest algorithms that a tunnel accepts (SHA-1, 1024 bits). It also accepts these. */
const PROPOSAL = 'aes256-sha256-modp2048'
/** Keys are renewed at this share of their life, before AWS drops them. */
const REKEY_SHARE = 0.85

const End = z.object({ tunnel_outside_address: z.object({ ip_address: z.ipv4() }) })
const Seconds = z.coerce.number().int().positive()
const Tunnel = z.object({
  customer_gateway: End,
  vpn_gateway: End,
  // AWS's alphabet for keys. It needs no escaping, and never starts with strongSwan's 0x or 0s.
  ike: z.object({ lifetime: Seconds, pre_shared_key: z.string().regex(/^(?!0)[\w.]{8,64}$/) }),
  ipsec: z.object({ lifetime: Seconds }),
})
type Tunnel = z.infer<typeof Tunnel>
const GatewayConfiguration = z.object({ vpn_connection: z.object({ ipsec_tunnel: z.array(Tunnel).length(2) }) })

type Ranges = Pick<Addresses, 'localCidr' | 'vpcCidr'>

export function swanctlPath(folder: SiteFolder): string {
  return join(folder.root, 'swanctl.conf')
}

/** `xml` is a VPN connection's customer gateway configuration. */
export function swanctlConfig(xml: string, ranges: Ranges): string {
  const parsed = GatewayConfiguration.safeParse(new XMLParser({ parseTagValue: false }).parse(xml))
  if (!parsed.success) {
    throw new ActionError(
      `AWS's description of the tunnels has no usable ${parsed.error.issues[0]?.path.join('.')}. The VPN connection ` +
        'exists and is billed: download its configuration from the VPC console, or run `peerbatch cloud network down`',
    )
  }
  const tunnels = parsed.data.vpn_connection.ipsec_tunnel
  return `# Written by \`peerbatch cloud network up\`. It holds the tunnels' keys: keep it private.
# Keep one tunnel up at a time. To move to the standby:
#   swanctl --terminate --force --ike peerbatch-1; swanctl --initiate --child peerbatch-2
connections {
${tunnels.map((tunnel, index) => connection(tunnel, index + 1, ranges)).join('\n')}
}
secrets {
${tunnels.map((tunnel, index) => secret(tunnel, index + 1)).join('\n')}
}
`
}

function connection(tunnel: Tunnel, number: number, { localCidr, vpcCidr }: Ranges): string {
  const remote = tunnel.vpn_gateway.tunnel_outside_address.ip_address
  return `  peerbatch-${number} {
    version = 2
    remote_addrs = ${remote}
    proposals = ${PROPOSAL}
    rekey_time = ${Math.floor(tunnel.ike.lifetime * REKEY_SHARE)}s
    encap = yes
    mobike = no
    dpd_delay = 10s
    keyingtries = 0
    local {
      auth = psk
      id = ${tunnel.customer_gateway.tunnel_outside_address.ip_address}
    }
    remote {
      auth = psk
      id = ${remote}
    }
    children {
      peerbatch-${number} {
        local_ts = ${localCidr}
        remote_ts = ${vpcCidr}
        esp_proposals = ${PROPOSAL}
        rekey_time = ${Math.floor(tunnel.ipsec.lifetime * REKEY_SHARE)}s
        start_action = ${number === 1 ? 'start' : 'none'}
        dpd_action = restart
        close_action = start
      }
    }
  }`
}

function secret(tunnel: Tunnel, number: number): string {
  return `  ike-peerbatch-${number} {
    id = ${tunnel.vpn_gateway.tunnel_outside_address.ip_address}
    secret = "${tunnel.ike.pre_shared_key}"
  }`
}
