/** Tells the files and variables that may be secrets. They travel only if the user names them. */
import { existsSync } from 'node:fs'
import { basename, dirname } from 'node:path'
import { isWithin } from '../../../../protocols/mount-rules.ts'
import { withFoldersAbove } from '../../../../protocols/tree.ts'
import { isSiteFolder, realPathOf } from '../../../base/optional-files.ts'
import { smallTextOf } from './home-files.ts'

const KEY_FILES = [
  /^id_(rsa|dsa|ecdsa|ed25519)|\.(pem|p12|pfx|ppk|keytab)$|^kaggle\.json$|^client_secret.*\.json$/,
  /(^|[-_.])(credentials|secrets?|passwords?|(api|access)[-_]?keys?)(\.(json|ya?ml|toml|ini|txt|env|key))?$/i,
  /^((hf|api|access|auth|github|wandb)[-_])?token(\.(json|txt))?$/i,
]
const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(\r?\n|\\n)/
const LARGEST_KEY_BYTES = 16 * 1024

const SECRET_NAME = /KEY|TOKEN|SECRET|PASS|PWD|CRED|AUTH|COOKIE|SESSION|(^|_)(PW|PAT|PIN)($|_)/i
const PATH_OR_SHORT = /^(\/[^@\n]*|[\w.,+/ -]{0,19})$/
/** Such as resnet50, Adam or 1e. A key has longer runs, and mixes its letters and digits. */
const WORD = /^([A-Za-z][a-z]{0,15}|[A-Z]{1,15})?\d{0,8}[a-z]?$/

/** A link is as private as each folder that it leads into, and as what it leads to. */
export function isPrivate(path: string): boolean {
  const real = realPathOf(path) ?? path
  const folder = realPathOf(dirname(path)) ?? dirname(path)
  const steps = withFoldersAbove(real).filter((step) => !isWithin(folder, step))
  return [path, ...steps].some(hasPrivateName) || steps.some(isSiteFolder) || holdsKey(real)
}

export function mayBeKey(file: string): boolean {
  return hasKeyName(file) || holdsKey(file)
}

function hasPrivateName(path: string): boolean {
  return basename(path).startsWith('.') || hasKeyName(path)
}

function hasKeyName(path: string): boolean {
  return KEY_FILES.some((pattern) => pattern.test(basename(path)))
}

function holdsKey(file: string): boolean {
  const text = smallTextOf(file, LARGEST_KEY_BYTES) ?? ''
  const variables = file.endsWith('.env') ? (text.match(/\b\w+(?==)/g) ?? []) : []
  return PRIVATE_KEY.test(text) || variables.some((name) => SECRET_NAME.test(name))
}

export function mayBeSecret(name: string, value: string): boolean {
  // A key may start with a slash too.
  if (SECRET_NAME.test(name)) return !(value.startsWith('/') && existsSync(value))
  // Elsewhere a colon may stand between a user and their password.
  const parts = /PATH|LIB/.test(name) ? value.split(':') : [value]
  return !parts.every((part) => PATH_OR_SHORT.test(part) || part.split(/[-_.,+/ =]/).every((word) => WORD.test(word)))
}
