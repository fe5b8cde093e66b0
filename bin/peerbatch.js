#!/usr/bin/env node
import '../dist/node/app/cli/main.js'
