/**
 * Chromium's headless shell, kept off every network but loopback.
 * The whole browser would draw its own window for each context, which takes more CPU than the pages do.
 */
import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { type Browser, chromium } from 'playwright-core'
import { PATIENCE_MS } from './patience.ts'

const OFFLINE = [
  '--disable-quic',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--no-first-run',
  '--no-proxy-server',
  '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
]

export function launchBrowser(): Promise<Browser> {
  const executablePath = process.env.PATH?.split(delimiter)
    .map((dir) => join(dir, 'chromium-headless-shell'))
    .find((path) => existsSync(path))
  if (!executablePath) throw new Error('there is no chromium-headless-shell on PATH: install it, as .ci/run does')
  return chromium.launch({ executablePath, args: ['--disable-gpu', ...OFFLINE], timeout: PATIENCE_MS })
}
