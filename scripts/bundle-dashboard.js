// Builds the files that node/app/dashboard/routes.ts serves. `npm run lint` checks their types.
import { build } from 'esbuild'

const page = 'node/app/dashboard/page'

await build({
  entryPoints: {
    dashboard: `${page}/main.tsx`,
    index: `${page}/index.html`,
    icon: `${page}/icon.svg`,
  },
  outdir: 'dist/dashboard',
  loader: { '.html': 'copy', '.svg': 'copy' },
  bundle: true,
  format: 'esm',
  target: ['chrome123', 'firefox120', 'safari17.5'],
  minify: true,
  banner: { js: '/*! Includes Preact (MIT licence, Jason Miller) and parts of D3 (ISC licence, Mike Bostock). */' },
  logLevel: 'warning',
})
