export CGO_ENABLED ?= 0

TOOLS := bin/tools
VALIDATE_PROTO := bin/proto/buf/validate/validate.proto

.PHONY: build test generate lint

build:
	go build -o bin/tutti ./services/cmd/tutti

test:
	go test work

# The targets below need buf and golangci-lint, which take minutes to build the first time.

generate: $(TOOLS)/buf $(TOOLS)/protoc-gen-go $(TOOLS)/protoc-gen-go-grpc $(VALIDATE_PROTO)
	$(TOOLS)/buf format --write proto
	$(TOOLS)/buf generate

lint: $(TOOLS)/buf $(TOOLS)/golangci-lint $(VALIDATE_PROTO)
	$(TOOLS)/buf lint proto
	go vet work
	$(TOOLS)/golangci-lint run ./...

# The tools have a module of their own, outside go.work, so that they can't raise the product's versions.
$(TOOLS)/buf: PACKAGE := github.com/bufbuild/buf/cmd/buf
$(TOOLS)/golangci-lint: PACKAGE := github.com/golangci/golangci-lint/v2/cmd/golangci-lint
$(TOOLS)/protoc-gen-go-grpc: PACKAGE := google.golang.org/grpc/cmd/protoc-gen-go-grpc
$(TOOLS)/grpcurl: PACKAGE := github.com/fullstorydev/grpcurl/cmd/grpcurl
$(TOOLS)/buf $(TOOLS)/golangci-lint $(TOOLS)/grpcurl $(TOOLS)/protoc-gen-go-grpc: tools/go.mod
	GOWORK=off go build -C tools -o ../$@ $(PACKAGE)
	@touch $@

$(TOOLS)/protoc-gen-go:
	go build -o $@ google.golang.org/protobuf/cmd/protoc-gen-go

$(VALIDATE_PROTO): tools/go.mod
	mkdir -p $(@D)
	GOWORK=off go run -C tools ./printproto > $@

.DELETE_ON_ERROR:
