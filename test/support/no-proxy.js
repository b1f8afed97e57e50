// Import this first, so that no program which a test starts is sent through the user's own proxy.
for (const name of Object.keys(process.env)) if (/_proxy$/i.test(name)) delete process.env[name];
