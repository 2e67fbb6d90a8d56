package pki

import (
	"crypto"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// authorityFile holds the authority's key and its certificate, so that the two are replaced as one.
const authorityFile = "authority.key"

const (
	privateFile   fs.FileMode = 0o600
	publicFile    fs.FileMode = 0o644
	privateFolder fs.FileMode = 0o700
)

// ErrExists means that a private key would have been overwritten.
var ErrExists = errors.New("it exists already")

// Office is the folder in which a mesh's authority is kept, with a folder for each holder.
type Office struct {
	dir       string
	now       time.Time
	authority credential
}

// Issued is a holder's folder.
type Issued struct {
	Identity Identity
	Folder   string
	Expires  time.Time
}

// CreateOffice makes a new authority.
func CreateOffice(dir string, now time.Time) (*Office, error) {
	o := &Office{dir: dir, now: now}
	if err := checkAbsent(filepath.Join(dir, authorityFile)); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, privateFolder); err != nil {
		return nil, err
	}
	return o, o.replaceAuthority(nil)
}

// OpenOffice reads the authority that CreateOffice made.
func OpenOffice(dir string, now time.Time) (*Office, error) {
	path := filepath.Join(dir, authorityFile)
	pair, err := tls.LoadX509KeyPair(path, path)
	if err != nil {
		return nil, fmt.Errorf("there is no authority in %s: %w", dir, err)
	}
	return &Office{dir: dir, now: now, authority: credential{pair.Leaf, pair.PrivateKey.(crypto.Signer)}}, nil
}

// Issue gives each holder a new key and certificate. Unless it may replace them, it issues none if any has a key.
func (o *Office) Issue(holders []Identity, life time.Duration, replace bool) (all []Issued, err error) {
	for _, id := range holders {
		if err := checkAbsent(filepath.Join(o.folder(id), keyFile)); err != nil && !replace {
			return nil, err
		}
	}
	for _, id := range holders {
		c, err := o.authority.issue(id, o.now, life)
		if err != nil {
			return nil, err
		}
		if err := o.store(o.folder(id), c); err != nil {
			return nil, err
		}
		all = append(all, Issued{id, o.folder(id), c.certificate.NotAfter})
	}
	return all, nil
}

func (o *Office) folder(id Identity) string { return filepath.Join(o.dir, id.String()) }

func (o *Office) store(folder string, c credential) error {
	trusted, err := os.ReadFile(filepath.Join(o.dir, trustFile))
	if err != nil {
		return err
	}
	key, err := c.keyPEM()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(folder, privateFolder); err != nil {
		return err
	}
	return errors.Join(
		replaceFile(filepath.Join(folder, trustFile), trusted, publicFile),
		replaceFile(filepath.Join(folder, keyFile), key, privateFile),
		replaceFile(filepath.Join(folder, certificateFile), c.certificatePEM(), publicFile))
}

// Rotate replaces the authority. Every holder's folder trusts both until Retire.
func (o *Office) Rotate() error {
	trusted, err := os.ReadFile(filepath.Join(o.dir, trustFile))
	if err != nil {
		return err
	}
	return o.replaceAuthority(trusted)
}

func (o *Office) replaceAuthority(trusted []byte) (err error) {
	if o.authority, err = newAuthority(o.now); err != nil {
		return err
	}
	key, err := o.authority.keyPEM()
	if err != nil {
		return err
	}
	if err := o.trust(slices.Concat(o.authority.certificatePEM(), trusted)); err != nil {
		return err
	}
	return replaceFile(filepath.Join(o.dir, authorityFile), slices.Concat(key, o.authority.certificatePEM()), privateFile)
}

// Retire ends the trust in earlier authorities. It refuses while a holder's folder depends on one.
func (o *Office) Retire() error {
	holders, err := o.Holders()
	if err != nil {
		return err
	}
	var behind []string
	for _, holder := range holders {
		certificate, err := readCertificate(holder.Folder)
		if err != nil {
			return err
		}
		if certificate.CheckSignatureFrom(o.authority.certificate) != nil {
			behind = append(behind, holder.Folder)
		}
	}
	if len(behind) > 0 {
		return fmt.Errorf("an earlier authority issued %s; issue each again, or remove it to shut its holder out", strings.Join(behind, ", "))
	}
	return o.trust(o.authority.certificatePEM())
}

func (o *Office) trust(authorities []byte) error {
	holders, err := o.Holders()
	if err != nil {
		return err
	}
	for _, holder := range holders {
		if err := replaceFile(filepath.Join(holder.Folder, trustFile), authorities, publicFile); err != nil {
			return err
		}
	}
	return replaceFile(filepath.Join(o.dir, trustFile), authorities, publicFile)
}

// Holders lists the folders that have a certificate, by name.
func (o *Office) Holders() (holders []Issued, err error) {
	entries, err := os.ReadDir(o.dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		folder := filepath.Join(o.dir, entry.Name())
		certificate, err := readCertificate(folder)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		id, err := IdentityOf(certificate)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", folder, err)
		}
		holders = append(holders, Issued{id, folder, certificate.NotAfter})
	}
	return holders, nil
}
