/** Finds the login that `docker login`, `podman login` or `apptainer registry login` has stored for a registry. */
import { spawnSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { z } from 'zod'
import { errorCode, errorMessage, orElse } from '../../../base/errors.ts'
import { canonicalRegistry, DOCKER_HUB, type RegistryReference } from './reference.ts'

/** The key under which Docker stores its Hub's login. */
const DOCKER_HUB_KEY = 'https://index.docker.io/v1/'
/** A helper may ask the user to unlock a keyring. */
const HELPER_TIMEOUT_MS = 60_000

const Stored = z.object({
  auth: z.string().nullish(),
  username: z.string().nullish(),
  password: z.string().nullish(),
  identitytoken: z.string().nullish(),
})
const LoginFile = z.object({
  auths: z.record(z.string(), Stored).nullish(),
  credHelpers: z.record(z.string(), z.string()).nullish(),
  credsStore: z.string().nullish(),
})
const HelperAnswer = z.object({ Username: z.string(), Secret: z.string() })

export type Login = { kind: 'password'; base64: string } | { kind: 'refresh token'; token: string }

export interface FoundLogin {
  login?: Login
  /** Where it was found, or else what went wrong in the search. A public image needs no login, so that is no error yet. */
  remark: string
}

export function findLogin(reference: RegistryReference): FoundLogin {
  const faults: string[] = []
  for (const path of loginFiles()) {
    try {
      const login = loginIn(path, reference)
      if (login) return { login, remark: path }
    } catch (error) {
      if (errorCode(error) !== 'ENOENT') faults.push(`${path}: ${errorMessage(error)}`)
    }
  }
  return { remark: faults.join('; ') }
}

/** Those that a variable names come first, and the others in podman's order. */
function loginFiles(): string[] {
  const { REGISTRY_AUTH_FILE, DOCKER_CONFIG, XDG_RUNTIME_DIR, XDG_CONFIG_HOME } = process.env
  return [
    REGISTRY_AUTH_FILE,
    DOCKER_CONFIG && join(DOCKER_CONFIG, 'config.json'),
    join(XDG_RUNTIME_DIR ? join(XDG_RUNTIME_DIR, 'containers') : `/run/containers/${process.getuid?.()}`, 'auth.json'),
    join(XDG_CONFIG_HOME || join(homedir(), '.config'), 'containers/auth.json'),
    !DOCKER_CONFIG && join(homedir(), '.docker/config.json'),
    join(homedir(), '.apptainer/docker-config.json'),
  ].flatMap((path) => path || [])
}

function loginIn(path: string, { registry, repository }: RegistryReference): Login | undefined {
  // The parser's own message would quote the file, and so a password.
  const text = new TextDecoder().decode(readFileSync(path)).trim() || '{}'
  const file = orElse(undefined, () => LoginFile.parse(JSON.parse(text)))
  if (!file) throw new Error('it is not a valid file of logins')
  const helper =
    Object.entries(file.credHelpers ?? {}).find(([key]) => scopeOf(key) === registry)?.[1] ?? file.credsStore
  const helped = helper ? askHelper(helper, registry === DOCKER_HUB ? DOCKER_HUB_KEY : registry) : undefined
  if (helped) return helped
  // Podman can keep a login for a part of a registry. The narrowest wins.
  const fitting = Object.entries(file.auths ?? {})
    .filter(([key]) => `${registry}/${repository}/`.startsWith(`${scopeOf(key)}/`))
    .sort(([a], [b]) => scopeOf(b).length - scopeOf(a).length)
  for (const [, { auth, username, password, identitytoken }] of fitting) {
    if (identitytoken) return { kind: 'refresh token', token: identitytoken }
    if (auth) return { kind: 'password', base64: Buffer.from(auth, 'base64').toString('base64') }
    if (username && password) return passwordLogin(username, password)
  }
  return undefined
}

/** A key that is a URL stands for its whole host. */
function scopeOf(key: string): string {
  const [host = '', ...path] = key.replace(/^https?:\/\/([^/]*).*/, '$1').split('/')
  return [canonicalRegistry(host), ...path.filter(Boolean)].join('/')
}

function askHelper(name: string, server: string): Login | undefined {
  const program = `docker-credential-${name}`
  const { status, stdout, stderr, error } = spawnSync(program, ['get'], {
    input: server,
    encoding: 'utf8',
    timeout: HELPER_TIMEOUT_MS,
  })
  if (status === null) throw new Error(`its helper ${program} could not be run (${errorCode(error) ?? 'killed'})`)
  if (status !== 0 && /credentials not found/i.test(stdout + stderr)) return undefined
  if (status !== 0) throw new Error(`its helper ${program} failed: ${(stderr || stdout).trim().slice(0, 200)}`)
  const answer = orElse(undefined, () => HelperAnswer.parse(JSON.parse(stdout)))
  if (!answer) throw new Error(`its helper ${program} gave no valid answer`)
  if (answer.Secret === '') return undefined
  if (answer.Username === '<token>') return { kind: 'refresh token', token: answer.Secret }
  return passwordLogin(answer.Username, answer.Secret)
}

function passwordLogin(user: string, password: string): Login {
  return { kind: 'password', base64: Buffer.from(`${user}:${password}`).toString('base64') }
}
