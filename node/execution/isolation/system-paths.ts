/** What every sandbox shows of its machine: programs, libraries, and the settings without which they do not run. */
import { readdirSync } from 'node:fs'
import { PROGRAM_PATHS } from '../../../protocols/mount-rules.ts'

export { PROGRAM_PATHS }

/** In /etc, as Debian, Red Hat, SUSE and Arch name them. */
const SETTINGS = [
  'ld.so.cache ld.so.conf ld.so.conf.d alternatives os-release',
  'localtime timezone locale.alias mime.types fonts terminfo papersize',
  'nsswitch.conf hosts host.conf gai.conf services protocols',
  'ssl/certs ssl/cert.pem ssl/ca-bundle.pem ssl/openssl.cnf ca-certificates/extracted crypto-policies',
  'pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf pki/ca-trust pki/java',
  'R perl matplotlibrc texmf ghostscript libibverbs.d OpenCL glvnd vulkan',
].flatMap((line) => line.split(' '))

/** These have a version or a processor in their names. */
const VERSIONED_SETTINGS = /^(java|python|pypy|octave|julia|openmpi|mpich|ImageMagick)([-\d.]|$)/

let settings: string[] | undefined

/** Some are missing on any one machine. */
export function settingPaths(): string[] {
  settings ??= [...SETTINGS, ...readdirSync('/etc').filter((name) => VERSIONED_SETTINGS.test(name))].map(
    (name) => `/etc/${name}`,
  )
  return settings
}

export function systemPaths(): string[] {
  return [...PROGRAM_PATHS, ...settingPaths()]
}
