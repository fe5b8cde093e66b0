/** Says which of a user's files are private: hidden ones, a site's, and keys. They travel only if the user names them. */
import { statSync } from 'node:fs'
import { basename, dirname } from 'node:path'
import { isWithin } from '../../protocols/mount-rules.ts'
import { withFoldersAbove } from '../../protocols/tree.ts'
import { isFile, isSiteFolder, realPathOf, smallTextOf } from './optional-files.ts'

/** Of a variable. */
export const SECRET_NAME = /KEY|TOKEN|SECRET|PASS|PWD|CRED|AUTH|COOKIE|SESSION|(^|_)(PW|PAT|PIN)($|_)/i

const KEY_NAMES = [
  /^id_(rsa|dsa|ecdsa|ed25519)|\.(pem|p12|pfx|ppk|keytab|jks|keystore|kdbx|ovpn|ngc|token)$/,
  /^(kaggle\.json|rclone\.conf|cookies\.txt|kubeconfig|_?netrc)$|^client_secret.*\.json$|^(krb5cc_|x509up_u)\d/,
  /^\.(env(rc|\..+)?|ssh|aws|gnupg|kube|docker|netrc|pgpass|s3cfg|npmrc|pypirc|Renviron)$/,
  /(^|[-_.])(credentials|secrets?|passwords?|(api|access)[-_]?keys?)(\.(json|ya?ml|toml|ini|txt|env|key))?$/i,
  /^((hf|api|access|auth|github|wandb)[-_])?token(\.(json|txt))?$|^gdc-user-token/i,
  // As the AWS console saves them.
  /(^|_)(credentials|accessKeys|rootkey)\.csv$/,
]
const KEY_TEXTS = [
  /-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(\r?\n|\\n)/,
  /^AGE-SECRET-KEY-1\w+\r?$/m,
  /^aws_secret_access_key *= *[\w/+]{40}\r?$/m,
]
const LARGEST_KEY_BYTES = 16 * 1024

/** Only what lies below `top` counts. A link is as private as each folder that it leads into, and as what it leads to. */
export function isPrivate(path: string, top = dirname(path)): boolean {
  return stepsThroughLinks(path, top).some((step) => isHiddenOrSite(step) || isKey(step))
}

/** Whether it is a key, lies in a folder of keys below `top`, or is a link to either. */
export function mayBeKey(path: string, top = dirname(path)): boolean {
  return stepsThroughLinks(path, top).some(isKey)
}

/** The private files that programs keep for themselves, and that a user does not think of as part of a project. */
export function isHiddenOrInSite(path: string, top = dirname(path)): boolean {
  return stepsTo(path, top).some(isHiddenOrSite)
}

/** The path and the folders above it, without those that also hold `top`. */
function stepsTo(path: string, top: string): string[] {
  return withFoldersAbove(path).filter((step) => step !== '' && !isWithin(top, step))
}

function stepsThroughLinks(path: string, top: string): string[] {
  return [...new Set([...stepsTo(path, top), ...stepsTo(realPathOf(path) ?? path, realPathOf(top) ?? top)])]
}

function isHiddenOrSite(path: string): boolean {
  return basename(path).startsWith('.') || isSiteFolder(path)
}

function isKey(path: string): boolean {
  if (KEY_NAMES.some((pattern) => pattern.test(basename(path)))) return true
  if (!isFile(path)) return false
  const text = smallTextOf(path, LARGEST_KEY_BYTES) ?? ''
  if (/\.key$/i.test(path))
    return (statSync(path, { throwIfNoEntry: false })?.size ?? 0) <= LARGEST_KEY_BYTES && !isKeywordFile(text)
  const variables = path.endsWith('.env') ? (text.match(/\b\w+(?==)/g) ?? []) : []
  return KEY_TEXTS.some((pattern) => pattern.test(text)) || variables.some((name) => SECRET_NAME.test(name))
}

/** The inputs of LS-DYNA and Tinker end in `.key` too. They are lines of keywords, with no long run of letters and digits. */
function isKeywordFile(text: string): boolean {
  const isRandom = (word: string): boolean => /[a-z]/i.test(word) && /\d/.test(word)
  return (
    text.trim().includes('\n') &&
    /^(\*[a-z]|[a-z][\w-]* +\S)/im.test(text) &&
    !/secret|passw|token|\ufffd/i.test(text) &&
    !text.match(/[a-z\d]{20,}/gi)?.some(isRandom)
  )
}
