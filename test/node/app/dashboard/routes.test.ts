import { expect, test } from 'vitest'
import { serve } from '../rpc/served.ts'

test('the page and all that it names come from the node, without a token and under a strict policy', async () => {
  const { url } = await serve()
  const page = await fetch(`${url}/`)
  const policy = page.headers.get('content-security-policy')
  expect(policy).toContain("default-src 'none'")
  // A task's pictures are shown from data: addresses, where no script of theirs runs.
  expect(policy.replace("img-src 'self' data:;", '')).not.toMatch(/unsafe|\*|https?:|data:/)

  const named = [...(await page.text()).matchAll(/(?:src|href)="([^"]*)"/g)].map(([, path]) => path)
  expect(named.sort()).toEqual(['dashboard.css', 'dashboard.js', 'icon.svg'])
  for (const path of named) expect((await fetch(`${url}/${path}`)).status).toBe(200)
})

test.each([
  ['GET', '/index.html'],
  ['GET', '/dashboard.js/more'],
  ['GET', '/rpc'],
  ['POST', '/'],
])('%s %s still needs a token', async (method, path) => {
  const { url } = await serve()
  expect((await fetch(url + path, { method })).status).toBe(401)
})
