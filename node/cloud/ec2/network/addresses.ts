/** The addresses of a private network. They are kept from the first `up` to the end of `down`, and cannot change between. */
import ipaddr from 'ipaddr.js'
import { z } from 'zod'
import { InputError } from '../../../base/errors.ts'
import type { Account } from '../account.ts'

const DEFAULT_VPC_CIDR = '10.213.0.0/16'
/** AWS takes no VPC above a /16, and a quarter of a /24 still holds 59 instances. */
const VPC_BITS = { least: 16, most: 24 }

const Addresses = z.object({ region: z.string(), publicIp: z.ipv4(), localCidr: z.cidrv4(), vpcCidr: z.cidrv4() })
export type Addresses = z.infer<typeof Addresses>

const FLAGS = { publicIp: '--public-ip', localCidr: '--local-cidr', vpcCidr: '--vpc-cidr' }
export type AddressFlags = Partial<Record<keyof typeof FLAGS, string>>

export function keptAddresses(account: Account): Addresses | undefined {
  const kept = account.readState('networkAddresses', Addresses)
  if (!kept || kept.region === account.cloud.region) return kept
  throw new InputError(
    `the private network is in ${kept.region}, but ${account.folder.config} now says ${account.cloud.region}: ` +
      `set \`cloud.region\` back, and run \`peerbatch cloud network down\` before you move`,
  )
}

export function chooseAddresses(account: Account, flags: AddressFlags): Addresses {
  const kept = keptAddresses(account)
  if (!kept) return checkAddresses(account.cloud.region, flags)
  for (const key of ['publicIp', 'localCidr', 'vpcCidr'] as const) refuseChange(key, kept[key], flags[key] ?? kept[key])
  return kept
}

export function refuseChange(key: keyof typeof FLAGS, present: string | undefined, wanted: string): void {
  if (present === wanted) return
  throw new InputError(
    `the private network has ${FLAGS[key]} ${present}: to make that ${wanted}, first run \`peerbatch cloud network down\``,
  )
}

function checkAddresses(region: string, { publicIp, localCidr, vpcCidr = DEFAULT_VPC_CIDR }: AddressFlags): Addresses {
  if (publicIp === undefined || localCidr === undefined) {
    throw new InputError(
      "a new network needs --public-ip, the fixed address at which the internet sees this site, and --local-cidr, a range that holds the node's own address, such as 192.168.1.10/32",
    )
  }
  if (!z.ipv4().safeParse(publicIp).success) {
    throw new InputError(`--public-ip: "${publicIp}" is not an IPv4 address: write one such as 203.0.113.7`)
  }
  if (!['unicast', 'reserved'].includes(ipaddr.IPv4.parse(publicIp).range())) {
    throw new InputError(`--public-ip: AWS cannot reach ${publicIp}: behind NAT, give the router's outside address`)
  }
  const [local, localBits] = parseRange('--local-cidr', localCidr)
  const [vpc, vpcBits] = parseRange('--vpc-cidr', vpcCidr)
  if (vpcBits < VPC_BITS.least || vpcBits > VPC_BITS.most) {
    throw new InputError(`--vpc-cidr: ${vpcCidr} must be from a /${VPC_BITS.least} to a /${VPC_BITS.most}`)
  }
  if (local.match(vpc, Math.min(localBits, vpcBits))) {
    throw new InputError(
      `--local-cidr ${localCidr} overlaps the VPC's ${vpcCidr}: narrow it, or choose another --vpc-cidr`,
    )
  }
  return { region, publicIp, localCidr, vpcCidr }
}

function parseRange(flag: string, text: string): [ipaddr.IPv4, number] {
  if (!z.cidrv4().safeParse(text).success) {
    throw new InputError(`${flag}: "${text}" is not an IPv4 range: write one such as 192.168.1.0/24`)
  }
  const [address, bits] = ipaddr.IPv4.parseCIDR(text)
  const start = ipaddr.IPv4.networkAddressFromCIDR(text)
  if (`${start}` === `${address}`) return [address, bits]
  throw new InputError(
    `${flag}: ${text} does not start its range: write ${start}/${bits}, or ${address}/32 for one machine`,
  )
}

export function isInRange(host: string, cidr: string): boolean {
  return ipaddr.IPv4.isValidFourPartDecimal(host) && ipaddr.IPv4.parse(host).match(ipaddr.IPv4.parseCIDR(cidr))
}

/** One of the four equal ranges that make up `cidr`, counted from 0. */
export function quarterOf(cidr: string, index: number): string {
  const [start, bits] = ipaddr.IPv4.parseCIDR(cidr)
  const bytes = Buffer.from(start.toByteArray())
  bytes.writeUInt32BE(bytes.readUInt32BE() + index * 2 ** (30 - bits))
  return `${bytes.join('.')}/${bits + 2}`
}
