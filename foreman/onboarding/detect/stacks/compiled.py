"""Go, Rust, Maven and Gradle, whose build tools fetch and run everything."""

from collections.abc import Sequence

from foreman.onboarding.detect.checks import Check
from foreman.onboarding.detect.folder import Folder
from foreman.onboarding.detect.programs import LINT, TEST, TYPECHECK
from foreman.onboarding.detect.stacks.project import Project


def go(folder: Folder, _checks: Sequence[Check]) -> Project | None:
    if not folder.has("go.mod"):
        return None
    configured = any(name.startswith(".golangci.") for name in folder.names)
    usual = {
        TEST: ["go test ./..."],
        LINT: ["golangci-lint run" if configured else "go vet ./..."],
        TYPECHECK: ["go build -o /dev/null ./..."],
    }
    start = "go run ." if '"PORT"' in folder.read("main.go") else None
    return Project("go mod download", usual, start)


def rust(folder: Folder, _checks: Sequence[Check]) -> Project | None:
    if not folder.has("Cargo.toml"):
        return None
    usual = {
        TEST: ["cargo test --workspace"],
        LINT: ["cargo clippy --workspace"],
        TYPECHECK: ["cargo check --workspace"],
    }
    install = "cargo fetch --locked" if folder.has("Cargo.lock") else "cargo fetch"
    return Project(install, usual, "cargo run" if '"PORT"' in folder.read("src/main.rs") else None)


def maven(folder: Folder, _checks: Sequence[Check]) -> Project | None:
    if not folder.has("pom.xml"):
        return None
    program, pom = "./mvnw -B" if folder.has("mvnw") else "mvn -B", folder.read("pom.xml")
    serves = "spring-boot-maven-plugin" in pom and "spring-boot-starter-web" in pom
    start = f"{program} spring-boot:run -Dspring-boot.run.arguments=--server.port={{port}}"
    # It only fills the cache, and cannot find modules that have not been built yet.
    install = f"{program} --fail-never dependency:go-offline"
    unsigned = " -Dgpg.skip" if "maven-gpg-plugin" in pom else ""  # `verify` is when it signs
    return Project(install, {TEST: [f"{program} verify{unsigned}"]}, start if serves else None)


def gradle(folder: Folder, _checks: Sequence[Check]) -> Project | None:
    files = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
    if not folder.has(*files) or folder.has("pom.xml"):  # one build is enough
        return None
    program = "./gradlew --no-daemon" if folder.has("gradlew") else "gradle --no-daemon"
    serves = "spring-boot-starter-web" in "".join(map(folder.read, files))
    start = f"{program} bootRun --args=--server.port={{port}}" if serves else None
    return Project(f"{program} dependencies", {TEST: [f"{program} check"]}, start)
