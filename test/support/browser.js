import { chromium } from 'playwright-core';
import { findProgram } from './needs.js';

export const CHROMIUM = ['chromium', 'chromium-browser', 'google-chrome'];

export async function openBrowser(t, moreArgs = []) {
  const browser = await chromium.launch({
    executablePath: findProgram(...CHROMIUM),
    args: [
      '--disable-gpu',
      '--disable-quic',
      '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
      ...moreArgs,
    ],
  });
  t.teardown(() => browser.close());
  return browser;
}
