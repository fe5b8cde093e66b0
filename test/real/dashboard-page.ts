/** One browser for a file of tests, and pages of a node's dashboard in it. */
import type { Browser, Page } from 'playwright-core'
import { afterAll, beforeAll, expect } from 'vitest'
import { launchBrowser } from '../support/browser.ts'
import { PATIENCE_MS } from '../support/patience.ts'

export function sharedBrowser() {
  let browser: Browser
  beforeAll(async () => {
    browser = await launchBrowser()
  })
  afterAll(() => browser?.close())

  /** `close` fails if the page raised an error, broke a rule of its policy, or asked for a URL that is not allowed. */
  async function newPage(width: number, isAllowed: (url: string) => boolean) {
    const context = await browser.newContext({ viewport: { width, height: 800 } })
    context.setDefaultTimeout(PATIENCE_MS)
    const page = await context.newPage()
    const trouble: string[] = []
    const checkUrl = (url: string) => isAllowed(url) || trouble.push(url)
    page.on('pageerror', (error) => trouble.push(String(error)))
    page.on('dialog', (dialog) => trouble.push(dialog.message()))
    page.on('console', (line) => /Content.Security.Policy|Trusted/i.test(line.text()) && trouble.push(line.text()))
    page.on('request', (request) => checkUrl(request.url()))
    page.on('download', (download) => checkUrl(download.url()))
    const close = async () => {
      await context.close()
      expect(trouble).toEqual([])
    }
    return { page, close }
  }
  return { newPage }
}

export const region = (page: Page, name: string) => page.getByRole('region', { name, exact: true })
