//! Workflow files.

use serde_json::json;

use super::parse;
use crate::model::TextFile;
use crate::schedule::{Workflow, read};

#[test]
fn every_version_of_wfformat_reads_alike() {
    for version in ["1.0", "1.1", "1.2", "1.3", "1.4", "1.5"] {
        let (time, size) =
            if version < "1.4" { ("runtime", "size") } else { ("runtimeInSeconds", "sizeInBytes") };
        let file = |name, bytes, link| json!({ "name": name, size: bytes, "link": link });
        let tasks = json!([
            { "name": "a", time: 2, "files": [file("f", 7, "output"), file("log", 9, "output")] },
            { "name": "b", time: 3, "parents": ["a"], "files": [file("f", 7, "input")] },
        ]);
        let body = match version {
            "1.5" => json!({
                "specification": {
                    "tasks": [
                        { "id": "a", "name": "same", "children": ["b"], "outputFiles": ["f", "log"] },
                        { "id": "b", "name": "same", "parents": ["a"], "inputFiles": ["f"] },
                    ],
                    "files": [{ "id": "f", size: 7 }, { "id": "log", size: 9 }],
                },
                "execution": { "tasks": [{ "id": "b", time: 3 }, { "id": "a", time: 2 }] },
            }),
            "1.3" | "1.4" => json!({ "tasks": tasks }),
            _ => json!({ "jobs": tasks }),
        };
        let Workflow { tasks, edges, .. } =
            parse(json!({ "schemaVersion": version, "workflow": body }));
        assert_eq!(
            (tasks[0].work, tasks[1].work, edges.len(), edges[0].data),
            (2.0, 3.0, 1, 7.0),
            "{version}"
        );
    }
}

proptest::proptest! {
    #[test]
    fn no_text_makes_the_reader_panic(at in 0..1_400usize, cut in 0..40usize, noise in "(?s).{0,12}") {
        let example = include_str!("../../../hosts/workflow.toml");
        for text in [format!("{}{noise}{}", &example[..at], &example[at + cut..]), format!("{{\"workflow\":{noise}")] {
            if let Err(error) = read(&TextFile::new("f", text)) {
                proptest::prop_assert!(!error.to_string().is_empty());
            }
        }
    }
}
