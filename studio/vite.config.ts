import { defineConfig } from "vite";

// The binary embeds these files by name, and serves its own index.html with the token in it.
export default defineConfig({
  build: {
    license: { fileName: "licenses.md" },
    cssCodeSplit: false,
    // Newer than light-dark(), which older targets would rewrite in a way that ignores the theme switch.
    cssTarget: ["chrome123", "firefox120", "safari17.5"],
    modulePreload: false,
    chunkSizeWarningLimit: 1000,
    reportCompressedSize: false,
    rolldownOptions: {
      input: "src/main.tsx",
      output: { entryFileNames: "studio.js", assetFileNames: "studio[extname]" },
      onwarn: (warning, warn) => warning.code === "MODULE_LEVEL_DIRECTIVE" || warn(warning),
    },
  },
});
