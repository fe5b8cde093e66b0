/** The TLS certificate of the JSON-RPC server: the one that site.yaml names, or off loopback one of the site's own. */
import { X509Certificate } from 'node:crypto'
import { existsSync, readFileSync } from 'node:fs'
import { isIP } from 'node:net'
import { hostname, networkInterfaces } from 'node:os'
import { resolve } from 'node:path'
import { createSecureContext } from 'node:tls'
import { isLoopback } from '../../../protocols/loopback.ts'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import { writeDurably } from '../../base/durable-file.ts'
import { errorMessage, InputError } from '../../base/errors.ts'
import type { SiteFolder } from '../../base/site-folder.ts'

const DAY_MS = 86_400_000
/** Users hold copies of it, so it does not change by itself. */
const LIFETIME_MS = 3_650 * DAY_MS

export interface Certificate {
  /** As PEM, like the key. */
  cert: string
  key: string
}

export async function certificateFor(folder: SiteFolder, config: SiteConfig): Promise<Certificate | undefined> {
  const { listen, tls } = config.rpc
  if (tls)
    return read(resolve(folder.root, tls.certificate), resolve(folder.root, tls.key), 'correct rpc.tls in site.yaml')
  if (isLoopback(listen.host)) return undefined
  if (!existsSync(folder.rpcCertificate)) await make(folder, config)
  return read(folder.rpcCertificate, folder.rpcKey, `delete ${folder.rpcCertificate}, and the node makes another`)
}

/** The names and addresses by which the site says that it is reached. */
export function ownNames({ rpc, announce }: SiteConfig): string[] {
  const names = [...rpc.hosts, rpc.listen.host, ...announce.map(({ host }) => host), hostname()]
  return names.map((name) => name.toLowerCase())
}

function read(file: string, keyFile: string, fix: string): Certificate {
  try {
    const pair = { cert: readFileSync(file, 'utf8'), key: readFileSync(keyFile, 'utf8') }
    createSecureContext(pair)
    new X509Certificate(pair.cert)
    return pair
  } catch (error) {
    throw new InputError(
      `${file} and ${keyFile} are not a certificate and its key in PEM (${errorMessage(error)}): ${fix}`,
    )
  }
}

/** The certificate cannot sign others, so a user who trusts it trusts nothing but this node. */
async function make(folder: SiteFolder, config: SiteConfig): Promise<void> {
  const { generate } = await import('selfsigned')
  const addresses = Object.values(networkInterfaces()).flatMap((list = []) => list.map(({ address }) => address))
  const names = [...new Set([...ownNames(config), 'localhost', ...addresses])].filter((name) => !/^[0.:]+$/.test(name))
  const made = await generate([{ name: 'commonName', value: config.name }], {
    keyType: 'ec',
    algorithm: 'sha256',
    // A user's clock may be behind.
    notBeforeDate: new Date(Date.now() - DAY_MS),
    notAfterDate: new Date(Date.now() + LIFETIME_MS),
    extensions: [
      { name: 'basicConstraints', cA: false, critical: true },
      { name: 'extKeyUsage', serverAuth: true },
      {
        name: 'subjectAltName',
        altNames: names.map((name) => (isIP(name) ? { type: 7, ip: name } : { type: 2, value: name })),
      },
    ],
  })
  writeDurably(folder.rpcKey, made.private)
  writeDurably(folder.rpcCertificate, `${made.cert.trim()}\n`)
}
