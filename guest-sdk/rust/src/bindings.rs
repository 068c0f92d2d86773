//! Code generated from the WIT. None of it appears in the SDK's API.
//!
//! Each export has a world of its own, so that `export!` can put together just those that a plugin has.

wit_bindgen::generate!({ path: "wit", world: "host" });

#[cfg(target_family = "wasm")]
pub mod lifecycle {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package orefine:rust-lifecycle; world lifecycle { export orefine:plugin/lifecycle@1.1.0; }",
        pub_export_macro: true,
        export_macro_name: "export_lifecycle",
        with: {
            "orefine:plugin/types@1.1.0": crate::bindings::orefine::plugin::types,
            "orefine:plugin/startup@1.1.0": crate::bindings::orefine::plugin::startup,
            "orefine:plugin/lifecycle@1.1.0": generate,
        },
    });
}

#[cfg(target_family = "wasm")]
pub mod rows {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package orefine:rust-rows; world rows { export orefine:plugin/rows@1.1.0; }",
        pub_export_macro: true,
        export_macro_name: "export_rows",
        with: {
            "orefine:plugin/types@1.1.0": crate::bindings::orefine::plugin::types,
            "orefine:plugin/content@1.1.0": crate::bindings::orefine::plugin::content,
            "orefine:plugin/schema@1.1.0": crate::bindings::orefine::plugin::schema,
            "orefine:plugin/row-host@1.1.0": crate::bindings::orefine::plugin::row_host,
            "orefine:plugin/rows@1.1.0": generate,
        },
    });
}

#[cfg(target_family = "wasm")]
pub mod lobs {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package orefine:rust-lobs; world lobs { export orefine:plugin/lobs@1.1.0; }",
        pub_export_macro: true,
        export_macro_name: "export_lobs",
        with: {
            "orefine:plugin/types@1.1.0": crate::bindings::orefine::plugin::types,
            "orefine:plugin/content@1.1.0": crate::bindings::orefine::plugin::content,
            "orefine:plugin/schema@1.1.0": crate::bindings::orefine::plugin::schema,
            "orefine:plugin/lob-host@1.1.0": crate::bindings::orefine::plugin::lob_host,
            "orefine:plugin/lobs@1.1.0": generate,
        },
    });
}
