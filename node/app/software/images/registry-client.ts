/** Reads one repository of a registry, and logs in when it is asked to. */

import { setTimeout } from 'node:timers/promises'
import { z } from 'zod'
import { isLoopback } from '../../../../protocols/loopback.ts'
import { errorCode, errorMessage, orElse } from '../../../base/errors.ts'
import { DIGEST } from './digest.ts'
import { ImageError } from './image-error.ts'
import { DOCKER_HUB, type RegistryReference } from './reference.ts'
import { type Answer, type Question, RegistryHttp, readBody } from './registry-http.ts'
import { type FoundLogin, findLogin } from './registry-login.ts'

/** For how long a registry may send nothing. */
const STALL_MS = 30_000
const RETRY_DELAYS_MS = [200, 1_000]
const BROKEN_CONNECTION = /^(ECONNRESET|EPIPE|EAI_AGAIN|UND_ERR_SOCKET|UND_ERR_RES_CONTENT_LENGTH_MISMATCH)$/
/** What TLS makes of an answer in plain HTTP. */
const NOT_TLS = /^(ERR_SSL_WRONG_VERSION_NUMBER|ERR_SSL_PACKET_LENGTH_TOO_LONG|EPROTO|ECONNRESET)$/

const MANIFEST_TYPES = [
  'application/vnd.oci.image.index.v1+json',
  'application/vnd.oci.image.manifest.v1+json',
  'application/vnd.docker.distribution.manifest.list.v2+json',
  'application/vnd.docker.distribution.manifest.v2+json',
].join(', ')

const Token = z.object({ token: z.string().optional(), access_token: z.string().optional() })
const Errors = z.object({ errors: z.array(z.object({ message: z.string() })) })

/** A failure of the server's own, which may pass. */
class ServerError extends ImageError {}

export class RegistryClient {
  readonly #reference: RegistryReference
  readonly #base: URL
  readonly #http: RegistryHttp
  readonly #stallMs: number
  #found: FoundLogin | undefined
  #authorization: string | undefined
  #hasAnswered = false

  constructor(reference: RegistryReference, { stallMs = STALL_MS, isAnonymous = false } = {}) {
    const host = reference.registry === DOCKER_HUB ? 'registry-1.docker.io' : reference.registry
    this.#reference = reference
    this.#base = new URL(`https://${host}/v2/${reference.repository}/`)
    this.#http = new RegistryHttp(this.#base, stallMs)
    this.#stallMs = stallMs
    if (isAnonymous) this.#found = { remark: "a node's logins are for its owner alone" }
  }

  manifest(version: string): Promise<Buffer> {
    return this.#get(`manifests/${version}`, readBody)
  }

  /** The digest that a tag stands for now, if the registry tells. Docker Hub does not count this as a pull. */
  digestOf(version: string): Promise<string | undefined> {
    const read = async ({ body, headers }: Answer): Promise<string | undefined> => {
      await body.dump()
      return DIGEST.exec(String(headers['docker-content-digest']))?.[0]
    }
    return this.#get(`manifests/${version}`, read, 'HEAD')
  }

  /** `read` is called again if the connection breaks. */
  blob<T>(digest: string, read: (answer: Answer) => Promise<T>): Promise<T> {
    return this.#get(`blobs/${digest}`, read)
  }

  close(): Promise<void> {
    return this.#http.close()
  }

  async #get<T>(path: string, read: (answer: Answer) => Promise<T>, method?: Question['method']): Promise<T> {
    for (let tries = 0; ; tries++) {
      try {
        let answer = await this.#ask(path, method)
        // A token lasts only minutes, so any request may be the one that needs a new one.
        if (answer.statusCode === 401 && answer.url.origin === this.#base.origin) {
          await answer.body.dump()
          await this.#logIn(String(answer.headers['www-authenticate'] ?? ''))
          answer = await this.#ask(path, method)
        }
        if (answer.statusCode !== 200) throw await this.#refusal(answer, path)
        return await read(answer)
      } catch (error) {
        const mayPass = error instanceof ServerError || BROKEN_CONNECTION.test(errorCode(error) ?? '')
        if (!mayPass || tries === RETRY_DELAYS_MS.length) throw this.#explained(error)
        await setTimeout(RETRY_DELAYS_MS[tries])
      }
    }
  }

  async #ask(path: string, method: Question['method']): Promise<Answer> {
    const accept = path.startsWith('manifests/') ? MANIFEST_TYPES : '*/*'
    const url = new URL(path, this.#base)
    try {
      const answer = await this.#http.ask(url, { method, accept, authorization: this.#authorization })
      this.#hasAnswered = true
      return answer
    } catch (error) {
      const mayBePlain = !this.#hasAnswered && url.protocol === 'https:' && isLoopback(url.hostname)
      if (!mayBePlain || !NOT_TLS.test(errorCode(error) ?? '')) throw error
      this.#base.protocol = 'http:'
      return this.#ask(path, method)
    }
  }

  async #logIn(challenge: string): Promise<void> {
    this.#found ??= findLogin(this.#reference)
    const { login } = this.#found
    const basic = login?.kind === 'password' ? `Basic ${login.base64}` : undefined
    const parameter = (name: string): string | undefined => {
      const [, quoted, bare] =
        new RegExp(`\\bBearer\\b.*?\\b${name}=(?:"([^"]*)"|([^\\s,]+))`, 'i').exec(challenge) ?? []
      return quoted ?? bare
    }
    const realm = parameter('realm')
    if (!realm) {
      if (!basic) throw this.#loginNeeded()
      this.#authorization = basic
      return
    }
    const url = new URL(realm)
    const form =
      login?.kind === 'refresh token'
        ? new URLSearchParams({ grant_type: 'refresh_token', client_id: 'peerbatch', refresh_token: login.token })
        : undefined
    const fields = form ?? url.searchParams
    const service = parameter('service')
    if (service) fields.set('service', service)
    fields.set('scope', `repository:${this.#reference.repository}:pull`)
    const answer = await this.#http.ask(url, form ? { form } : { authorization: basic })
    if (answer.statusCode >= 429) throw await this.#refusal(answer, '')
    const text = (await readBody(answer)).toString()
    const given = orElse(undefined, () => Token.parse(JSON.parse(text)))
    const token = given?.token || given?.access_token
    if (answer.statusCode !== 200 || !token) throw this.#loginNeeded()
    this.#authorization = `Bearer ${token}`
  }

  #loginNeeded(): ImageError {
    const { registry, repository } = this.#reference
    const { login, remark = '' } = this.#found ?? {}
    const fault = login
      ? `${registry} refuses the login in ${remark}, or has no ${repository}`
      : `${registry} asks for a login, or has no ${repository}${remark && ` (${remark})`}`
    return new ImageError(
      `${fault}. Check the name, and run \`docker login ${registry}\` or \`podman login ${registry}\``,
    )
  }

  async #refusal(answer: Answer, path: string): Promise<ImageError> {
    const { statusCode, url } = answer
    const text = (await readBody(answer)).toString()
    const said = orElse('', () => Errors.parse(JSON.parse(text)).errors[0]?.message.slice(0, 200))
    const status = `HTTP ${statusCode}${said ? `: ${said}` : ''}`
    if ((statusCode === 401 || statusCode === 403) && url.origin === this.#base.origin) return this.#loginNeeded()
    if (statusCode === 404) {
      const [kind, version] = path.split('/')
      const missing = kind === 'blobs' ? `the blob ${version}` : `the tag or digest ${version}`
      const fix = kind === 'blobs' ? 'Push the image again' : 'Check the name'
      return new ImageError(`${url.host} does not have ${missing} of ${this.#reference.repository} (${status}). ${fix}`)
    }
    const fix = statusCode === 429 ? 'Log in to it, or try again later' : 'Try again later'
    return new (statusCode >= 500 ? ServerError : ImageError)(`the registry at ${url.host} failed (${status}). ${fix}`)
  }

  #explained(error: unknown): unknown {
    const isOfTheDisk =
      error instanceof Error && 'syscall' in error && /^(ENOSPC|EDQUOT|EIO|EFBIG|ENOENT)$/.test(errorCode(error) ?? '')
    if (error instanceof ImageError || isOfTheDisk) return error
    const { registry } = this.#reference
    const code = errorCode(error) ?? ''
    if (code.endsWith('_TIMEOUT')) {
      return new ImageError(`the registry ${registry} sent nothing for ${this.#stallMs / 1000} s. Try again later`)
    }
    const fix = /CERT|SIGNATURE/.test(code)
      ? 'If you trust its certificate authority, name its file in NODE_EXTRA_CA_CERTS'
      : NOT_TLS.test(code) && code !== 'ECONNRESET'
        ? 'Only a registry on loopback may speak plain HTTP'
        : 'Check its name, the network and HTTPS_PROXY'
    return new ImageError(`the connection to the registry ${registry} failed (${code || errorMessage(error)}). ${fix}`)
  }
}
