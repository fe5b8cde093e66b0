#!/usr/bin/env node
import { runBundled } from '../dist/node/base/bundle-loader.js'

await runBundled('peerbatch')
